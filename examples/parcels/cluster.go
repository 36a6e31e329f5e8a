package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/storeurl"
)

const (
	siloProcesses = 3
	stopTimeout   = 10 * time.Second
	exitTimeout   = stopTimeout + 2*time.Second

	// storeVariable gives a child its URL, whose password would show among arguments.
	storeVariable = "PARCELS_STORE"
)

// withSilo runs fn while this process is a silo of the cluster stored at url.
func withSilo(ctx context.Context, url string, grains []granary.GrainType, fn func(*granary.Silo) error) error {
	db, err := storeurl.Open(ctx, url)
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	silo, err := granary.Start(ctx, granary.Config{Store: db, Grains: grains, Logger: logger})
	if err != nil {
		return errors.Join(err, db.Close())
	}
	err = fn(silo)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return errors.Join(err, silo.Stop(ctx), db.Close())
}

// withCluster runs fn while three child processes host the parcels. This
// process joins them as a silo that hosts nothing, so every call is remote.
func withCluster(ctx context.Context, url string, fn func(granary.Caller, []*child) error) (err error) {
	var children []*child
	defer func() {
		for _, c := range children {
			err = errors.Join(err, c.stop())
		}
	}()
	for range siloProcesses {
		c, err := startChild(url)
		if err != nil {
			return err
		}
		children = append(children, c)
		if err := c.awaitReady(ctx); err != nil {
			return err
		}
	}
	return withSilo(ctx, url, nil, func(silo *granary.Silo) error { return fn(silo, children) })
}

// hostParcels is the whole life of a child process. It ends when standard input
// closes, which the operating system sees to however the parent dies.
func hostParcels(url string) error {
	signal.Ignore(os.Interrupt) // Ctrl-C reaches the parent too, which stops the silos in order
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error means the same as the end
		cancel()
		time.Sleep(exitTimeout)
		fmt.Fprintf(os.Stderr, "parcels: the silo did not stop within %v\n", exitTimeout)
		os.Exit(1)
	}()
	err := withSilo(ctx, url, []granary.GrainType{HostParcel(NewParcel, byDepot), HostDesk(NewDesk)}, func(silo *granary.Silo) error {
		fmt.Println(silo.ID())
		<-ctx.Done()
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil // told to stop while it was starting
	}
	return err
}

// A child is a silo process: this same program, run with -silo.
type child struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout io.ReadCloser
	id     granary.SiloID
}

func startChild(url string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self, "-silo")}
	c.cmd.Env = append(os.Environ(), storeVariable+"="+url)
	c.cmd.Stderr = os.Stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return c, c.cmd.Start()
}

// awaitReady waits for the child to print its silo's identity.
func (c *child) awaitReady(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = c.stdout.Close() })() // ends the read
	line, _, err := bufio.NewReader(c.stdout).ReadLine()
	if err != nil {
		return errors.New("a silo did not start")
	}
	fmt.Printf("  process %d is silo %s\n", c.cmd.Process.Pid, line)
	return c.id.UnmarshalText(line)
}

// kill sends SIGKILL, and returns once the process has gone.
func (c *child) kill() error {
	if err := c.cmd.Process.Kill(); err != nil {
		return err
	}
	_ = c.cmd.Wait() // it reports the kill
	return nil
}

// stop returns once the process has gone.
func (c *child) stop() error {
	if c.cmd.ProcessState != nil {
		return nil // it was killed
	}
	_ = c.stdin.Close() // it fails only if the pipe is closed already
	frozen := time.AfterFunc(exitTimeout+time.Second, func() { _ = c.cmd.Process.Kill() })
	defer frozen.Stop()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("silo process %d: %w", c.cmd.Process.Pid, err)
	}
	return nil
}
