package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
)

// do plays this process's part. A serving process gives its address, and then
// answers three questions: the callers' address, "begin" and "end".
func (j job) do(questions <-chan string, answers *json.Encoder) error {
	r, rowErr := choose(rows, j.Row)
	c, contenderErr := choose(contenders, j.Contender)
	if err := errors.Join(rowErr, contenderErr); err != nil {
		return err
	}
	s := setup{row: r[0], dir: j.Dir, size: j.Size, serving: j.Serving}
	if j.Serving {
		return j.serve(c[0], s, questions, answers)
	}
	figure, err := j.measure(c[0], s)
	if err != nil {
		return err
	}
	return answers.Encode(figure)
}

func (j job) serve(c *contender, s setup, questions <-chan string, answers *json.Encoder) error {
	n, err := c.start(s)
	if err != nil {
		return err
	}
	if err := answers.Encode(n.address); err != nil {
		return err
	}
	if err := n.introduce(<-questions); err != nil {
		return err
	}
	if err := answers.Encode(nil); err != nil {
		return err
	}
	<-questions
	err = j.profiled("server", func() error {
		if err := answers.Encode(nil); err != nil {
			return err
		}
		<-questions
		return nil
	})
	if err != nil {
		return err
	}
	return answers.Encode(takeTally())
}

func (j job) measure(c *contender, s setup) (figure float64, err error) {
	var (
		server  *child
		address string
		there   tally
	)
	if s.hosts != sameProcess {
		serving := j
		serving.Serving = true
		if server, err = serving.spawn(context.Background(), os.Stderr); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, server.end()) }()
		if err := server.receive(&address); err != nil {
			return 0, err
		}
	}
	ask := func(question string, answer any) error {
		if server == nil {
			return nil
		}
		return server.ask(question, answer)
	}

	n, err := c.start(s)
	if err != nil {
		return 0, err
	}
	if server != nil {
		if err := errors.Join(ask(n.address, new(any)), n.introduce(address)); err != nil {
			return 0, err
		}
	}
	l := newLoad(s.row, c, n.call)
	if err := l.warmUp(j.Window); err != nil {
		return 0, err
	}
	if err := ask("begin", new(any)); err != nil {
		return 0, err
	}
	err = j.profiled("caller", func() (err error) {
		figure, err = s.metric.take(l, j.Window)
		return err
	})
	if err != nil {
		return 0, err
	}
	if err := ask("end", &there); err != nil {
		return 0, err
	}
	if n.audit != nil {
		return figure, n.audit(l.made)
	}
	if err := l.audit(takeTally(), there); err != nil {
		return 0, err
	}
	if s.method == write {
		stored, err := n.stored()
		if err != nil {
			return 0, err
		}
		if stored != l.made {
			return 0, fmt.Errorf("%d writes returned, but the store holds %d", l.made, stored)
		}
	}
	return figure, nil
}

func (n *node) introduce(address string) error {
	if n.meet == nil {
		return nil
	}
	return n.meet(address)
}

// profiled runs fn, under the CPU profiler if the job asks for that.
func (j job) profiled(process string, fn func() error) error {
	if j.Profile == "" {
		return fn()
	}
	name := fmt.Sprintf("%s.%s.%s.%d.prof", j.Row, j.Contender, process, j.Round)
	file, err := os.Create(filepath.Join(j.Profile, name))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = fn()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
