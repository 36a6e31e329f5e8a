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
// answers four questions: the callers' address, "begin", "end" and "tally".
func (j job) do(questions <-chan string, answers *json.Encoder) error {
	r, rowErr := choose(rows, j.Row)
	c, contenderErr := choose(contenders, j.Contender)
	if err := errors.Join(rowErr, contenderErr); err != nil {
		return err
	}
	s := setup{row: r[0].shrunk(j.Shrink), dir: j.Dir, serving: j.Serving}
	s.seed = j.Seed
	if j.Serving {
		return j.serve(c[0], s, questions, answers)
	}
	measured, err := j.measure(c[0], s)
	if err != nil {
		return err
	}
	return answers.Encode(measured)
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
	used, err := j.observe("server", s.row, n, func() error {
		if err := answers.Encode(nil); err != nil {
			return err
		}
		<-questions
		return nil
	})
	if err != nil {
		return err
	}
	if err := answers.Encode(used); err != nil {
		return err
	}
	<-questions
	return answers.Encode(takeTally())
}

func (j job) measure(c *contender, s setup) (_ readings, err error) {
	var (
		server  *child
		address string
		there   tally
	)
	if s.hosts != sameProcess {
		serving := j
		serving.Serving = true
		if server, err = serving.spawn(context.Background(), os.Stderr); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, server.end()) }()
		if err := server.receive(&address); err != nil {
			return nil, err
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
		return nil, err
	}
	if server != nil {
		if err := errors.Join(ask(n.address, new(any)), n.introduce(address)); err != nil {
			return nil, err
		}
	}
	l := newLoad(s.row, c, n.call)
	l.peak = j.Peak
	if err := l.warmUp(j.Window); err != nil {
		return nil, err
	}
	if err := ask("begin", new(any)); err != nil {
		return nil, err
	}
	before := l.made
	usedHere, err := j.observe("caller", s.row, n, func() (err error) {
		l.readings[figure], err = s.metric.take(l, j.Window)
		return err
	})
	if err != nil {
		return nil, err
	}
	var usedThere usage
	if err := ask("end", &usedThere); err != nil {
		return nil, err
	}
	l.readings.addUsage(s.row, (l.made-before)*s.counted(), usedHere, usedThere)
	// Two clock reads would swamp a short call, so the p99 has a pass of its own.
	if !s.metric.alone {
		l.maxFresh = min(l.used.Load(), l.maxFresh) // callers that found no key left took a number all the same
		l.used.Store(l.maxFresh)
		l.maxFresh += max(l.maxFresh/4, 1)
		times, err := l.timeEachCall(j.Window / 4)
		if err != nil {
			return nil, err
		}
		l.readings[p99] = quantile(times, 0.99)
	}
	if err := ask("tally", &there); err != nil {
		return nil, err
	}
	if n.audit != nil {
		return l.readings, n.audit(l.made)
	}
	if err := l.audit(takeTally(), there); err != nil {
		return nil, err
	}
	if s.method == write {
		stored, err := n.stored()
		if err != nil {
			return nil, err
		}
		if stored != l.made {
			return nil, fmt.Errorf("%d writes returned, but the store holds %d", l.made, stored)
		}
	}
	return l.readings, nil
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
