// Package testserver runs private, real database servers for tests and
// benchmarks. Each has a temporary folder and a loopback port of its own, and
// neither it nor the folder outlives the process that started it.
package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

const (
	// patience bounds the wait for a server to start or to end.
	patience = time.Minute
	poll     = 5 * time.Millisecond
)

var errPortTaken = errors.New("its port is taken")

// A Server is one server with its data. URL, Addr and Dir are safe for
// concurrent use; call Kill, Restart and Close one at a time.
type Server struct {
	dir   string
	url   url.URL
	owner *account
	guard *guard

	// command returns the program and its arguments for a port.
	command func(port string) ([]string, error)
	// ready is what the server logs once it serves. Unlike a probe of the port,
	// that cannot come from a stranger.
	ready string
	// quit ends the server at once, but lets it free what it holds in the kernel.
	quit syscall.Signal

	process *os.Process   // nil while the server is down
	exited  chan struct{} // closed once process has been reaped
}

// URL returns what a store's Open takes, with any password.
func (s *Server) URL() string { return s.url.String() }

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.url.Host }

// Dir returns the server's temporary folder.
func (s *Server) Dir() string { return s.dir }

// Kill ends the server and its children as kill -9 does, and waits until they
// have gone. It does nothing to a server that is down.
func (s *Server) Kill() error { return s.end(killFamily) }

// Restart kills the server if it is up, starts it on the same port and data,
// and waits until it serves.
func (s *Server) Restart() error {
	if err := s.Kill(); err != nil {
		return err
	}
	return s.run()
}

// Close ends the server and removes its folder. Closing again does nothing.
func (s *Server) Close() error {
	err := s.end(func(p *os.Process) error { return p.Signal(s.quit) })
	return errors.Join(err, s.guard.release(), os.RemoveAll(s.dir))
}

func (s *Server) end(signal func(*os.Process) error) error {
	if s.process == nil {
		return nil
	}
	if err := signal(s.process); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
	case <-time.After(patience):
		return fmt.Errorf("the server at %s has not ended after %v", s.Addr(), patience)
	}
	s.process = nil
	return s.guard.watch(0)
}

// start gives s a folder, lets prepare fill that, and runs s on a free port.
func (s *Server) start(prepare func() error) (_ *Server, err error) {
	if s.owner, err = unprivileged(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "granary-"+s.url.Scheme+"-"); err != nil {
		return nil, err
	}
	if s.guard, err = newGuard(s.dir, s.quit); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	if err = s.owner.give(s.dir); err == nil {
		err = prepare()
	}
	if err == nil {
		err = s.runOnFreePort()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// runOnFreePort picks below the ports that systems hand out by themselves, so
// that no outgoing connection takes this one while the server is down.
func (s *Server) runOnFreePort() error {
	for range 50 {
		s.url.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(20000)))
		if err := s.run(); !errors.Is(err, errPortTaken) {
			return err
		}
	}
	return errors.New("found no free loopback port")
}

func (s *Server) run() error {
	args, err := s.command(s.url.Port())
	if err != nil {
		return err
	}
	log, err := os.CreateTemp(s.dir, "*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.prepare(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log says more than the exit status
	}()
	s.process, s.exited = cmd.Process, exited
	if err := s.guard.watch(cmd.Process.Pid); err != nil {
		return err
	}
	if err := s.awaitReady(log.Name()); err != nil {
		return errors.Join(fmt.Errorf("starting %s: %w", args[0], err), s.Kill())
	}
	return nil
}

func (s *Server) awaitReady(log string) error {
	deadline := time.Now().Add(patience)
	for {
		exited := false
		select {
		case <-s.exited:
			exited = true
		case <-time.After(poll):
		}
		output, err := os.ReadFile(log)
		switch {
		case err != nil:
			return err
		case exited && bytes.Contains(output, []byte("already in use")):
			return errPortTaken
		case exited:
			return fmt.Errorf("it ended:\n%s", output)
		case bytes.Contains(output, []byte(s.ready)):
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("it does not serve after %v:\n%s", patience, output)
		}
	}
}

// prepare returns a command that runs in the server's folder, as its owner.
func (s *Server) prepare(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "LC_ALL=C") // logs are read in English
	s.owner.runs(cmd)
	return cmd
}

// WriteFile puts a file into the server's folder that only the server can read,
// and returns its path.
func (s *Server) WriteFile(name, content string) (string, error) {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return "", err
	}
	return path, s.owner.give(path)
}

// forTest ties what was just started to a test.
func forTest[T io.Closer](tb testing.TB, started T, err error) T {
	tb.Helper()
	Need(tb, err)
	tb.Cleanup(func() {
		if err := started.Close(); err != nil {
			tb.Error(err)
		}
	})
	return started
}
