package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A load makes a row's calls, checks every reply, and remembers how many it made.
type load struct {
	row     *row
	call    callFunc
	bare    callFunc // call, without a context of its own for each
	callers []*caller
	keys    []string

	made     int64        // calls, warm-up included
	used     atomic.Int64 // fresh keys
	maxFresh int64
	unsure   int64 // calls that failed under overload, and may have run

	peak     float64 // if not zero, the rate that scheduled arrivals take a share of
	readings readings
}

func newLoad(r *row, c *contender, call callFunc) *load {
	l := &load{row: r, call: call, bare: call, keys: r.keys(), maxFresh: int64(r.grains), readings: readings{}}
	if c.maxGrains > 0 {
		l.maxFresh = min(l.maxFresh, int64(c.maxGrains))
	}
	if r.deadline && !c.ownTimers {
		l.call = func(ctx context.Context, from *caller, key string) (reply, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return call(ctx, from, key)
		}
	}
	if r.cancellable {
		l.call = func(ctx context.Context, from *caller, key string) (reply, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return call(ctx, from, key)
		}
	}
	random := r.random()
	for id := range r.callers {
		from := &caller{id: id}
		if r.payload > 0 {
			from.payload = randomBytes(random, r.payload)
			binary.LittleEndian.PutUint32(from.payload, uint32(id))
		}
		l.callers = append(l.callers, from)
	}
	return l
}

// warmUp opens connections, activates the standing grains and fills caches.
func (l *load) warmUp(window time.Duration) error {
	if l.row.metric.cold {
		return nil
	}
	if l.row.fresh {
		_, _, err := l.runCalls(1)
		return err
	}
	// Callers start evenly spread over the keys, so this reaches every grain.
	if _, _, err := l.runCalls((len(l.keys)-1)/len(l.callers) + 1); err != nil {
		return err
	}
	if l.row.skewed {
		l.keys = skew(l.keys, l.row.random())
	}
	_, _, err := l.runFor(window / 10)
	return err
}

// runCalls has every caller make n calls.
func (l *load) runCalls(n int) (calls int64, took time.Duration, err error) {
	return l.run(n, new(atomic.Bool))
}

// runFor has every caller call until the window closes, and at least once.
func (l *load) runFor(window time.Duration) (calls int64, took time.Duration, err error) {
	var stop atomic.Bool
	defer time.AfterFunc(window, func() { stop.Store(true) }).Stop()
	return l.run(-1, &stop)
}

func (l *load) run(limit int, stop *atomic.Bool) (calls int64, took time.Duration, err error) {
	var (
		wg      sync.WaitGroup
		total   atomic.Int64
		failure sync.Once
	)
	start := time.Now()
	for _, from := range l.callers {
		wg.Go(func() {
			n, callErr := l.loop(from, limit, stop)
			total.Add(int64(n))
			if callErr != nil {
				stop.Store(true)
				failure.Do(func() { err = callErr })
			}
		})
	}
	wg.Wait()
	took, calls = time.Since(start), total.Load()
	l.made += calls
	if err == nil && calls == 0 {
		err = errors.New("no call was made")
	}
	return calls, took, err
}

// loop is inside every figure, the floor's too, so it writes nothing shared
// for a standing grain and allocates nothing.
func (l *load) loop(from *caller, limit int, stop *atomic.Bool) (calls int, err error) {
	ctx := context.Background()
	next := from.id * len(l.keys) / len(l.callers)
	for calls != limit {
		var to string
		if l.row.fresh {
			n := l.used.Add(1)
			if n > l.maxFresh {
				break
			}
			to = key(int(n))
		} else {
			to = l.keys[next]
			if next++; next == len(l.keys) {
				next = 0
			}
		}
		got, err := l.call(ctx, from, to)
		if err != nil || !l.row.accepts(from, got) {
			return calls, badReply(to, got, err)
		}
		if calls++; stop.Load() {
			break
		}
	}
	return calls, nil
}

func badReply(key string, got reply, err error) error {
	if err != nil {
		return fmt.Errorf("calling %s: %w", key, err)
	}
	return fmt.Errorf("wrong reply from %s: number %d and %d bytes", key, got.number, len(got.payload))
}

func (r *row) accepts(from *caller, got reply) bool {
	switch {
	case r.method == echo:
		return bytes.Equal(got.payload, from.payload)
	case r.method == sum:
		return got.number == itemSum
	case r.method == fanOut:
		return got.number == int64(r.fan)
	case r.method == notify:
		return got.number >= int64(r.batch)
	case r.fresh:
		return got.number == 1
	default:
		return got.number > 0
	}
}

// audit checks that each call ran once, and in the process where it should have.
func (l *load) audit(here, there tally) error {
	r := l.row
	grains, ran, want := here.Grains+there.Grains, here.Calls+there.Calls, l.made*int64(max(r.fan, r.batch, 1))
	switch {
	case ran < want || ran > want+l.unsure:
		return fmt.Errorf("%d calls returned and %d failed, but grains counted %d", want, l.unsure, ran)
	case r.hosts == otherProcess && here.Calls > 0:
		return fmt.Errorf("%d of %d calls stayed in the callers' process", here.Calls, l.made)
	case r.hosts == bothProcesses && (here.Calls == 0 || there.Calls == 0):
		return fmt.Errorf("one process ran every call: %d here, %d there", here.Calls, there.Calls)
	case !r.fresh && !r.pool && grains != int64(max(r.grains, r.fan)):
		return fmt.Errorf("%d grains answered for %d keys", grains, max(r.grains, r.fan))
	}
	return nil
}
