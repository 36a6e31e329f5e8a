package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// jobVariable holds the job of a process that this program started.
const jobVariable = "GRANARY_BENCH_JOB"

// A job is one process's part in one measurement.
type job struct {
	Row, Contender string
	Window         time.Duration
	Round          int
	Profile        string
	Dir            string
	Shrink         int
	Seed           uint64
	Peak           float64 // see load.peak
	Serving        bool
}

// run takes the measurement in a fresh process, and in an empty directory unless
// the job names one. A back end gets a fresh server.
func (j job) run(ctx context.Context, r *row) (measured readings, err error) {
	if j.Dir == "" {
		if j.Dir, err = os.MkdirTemp("", "granary-bench-"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(j.Dir)
	} else if err := os.MkdirAll(j.Dir, 0o700); err != nil {
		return nil, err
	}
	if on := r.backend; on != nil {
		server, startErr := on.serve(j.Dir)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
	}
	const toFillAnEntry = 500 * time.Microsecond
	limit := time.Minute + 30*j.Window + time.Duration(max(r.entries, r.grains)/j.Shrink)*toFillAnEntry
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no result after %v", limit))
	defer cancel()

	var log bytes.Buffer
	c, err := j.spawn(ctx, &log)
	if err != nil {
		return nil, err
	}
	err = c.receive(&measured)
	if err = errors.Join(c.end(), err); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("%s\n%w", bytes.TrimSpace(log.Bytes()), err)
	}
	return measured, nil
}

// A child is a process that talks JSON over its standard input and output. It
// exits when its input closes, so it never outlives its parent.
type child struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *json.Decoder
}

func (j job) spawn(ctx context.Context, log io.Writer) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	cmd.Stderr = log
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &child{cmd: cmd, input: input, output: json.NewDecoder(output)}, cmd.Start()
}

func (c *child) receive(answer any) error {
	if err := c.output.Decode(answer); err != nil {
		return fmt.Errorf("no answer from process %d: %w", c.cmd.Process.Pid, err)
	}
	return nil
}

func (c *child) ask(question string, answer any) error {
	if err := json.NewEncoder(c.input).Encode(question); err != nil {
		return err
	}
	return c.receive(answer)
}

func (c *child) end() error {
	c.input.Close()
	return c.cmd.Wait()
}

// exitIfChild does this process's job and exits, if it was given one.
func exitIfChild() {
	encoded, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	questions := make(chan string, 1)
	go func() {
		for input := json.NewDecoder(os.Stdin); ; {
			var question string
			if input.Decode(&question) != nil {
				os.Exit(0)
			}
			questions <- question
		}
	}()
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.do(questions, json.NewEncoder(os.Stdout))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
