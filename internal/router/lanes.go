package router

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
)

// lanes run work that may block, keeping the order of the work for each grain.
// A lane has a goroutine only while it has work.
type lanes struct {
	lanes        [16]lane
	calls, bytes atomic.Int64
}

type lane struct {
	mu      sync.Mutex
	work    []func()
	running bool
}

// add queues work on a call of the given size, within the silo's limits.
func (ls *lanes) add(l *Life, key string, size int, work func()) error {
	charge := func(sign int64) (calls, bytes int) {
		return int(ls.calls.Add(sign)), int(ls.bytes.Add(sign * int64(size)))
	}
	limits := l.Scheduler.Limits
	if calls, bytes := charge(1); calls > limits.SiloCalls || calls > 1 && bytes > limits.SiloBytes {
		charge(-1)
		return fmt.Errorf("%w: too many calls wait to be routed; the limits are %d and %d bytes (Limits.SiloCalls, Limits.SiloBytes)",
			fault.ErrOverloaded, limits.SiloCalls, limits.SiloBytes)
	}
	ln := &ls.lanes[xxhash.Sum64String(key)%uint64(len(ls.lanes))]
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.work = append(ln.work, func() {
		defer charge(-1)
		work()
	})
	if !ln.running {
		ln.running = true
		l.router.Pool.Go(gopool.Func(func() { ln.run(l.router.Pool) }))
	}
	return nil
}

func (ln *lane) run(pool *gopool.Pool) {
	finished := false
	defer func() {
		if !finished { // the work called runtime.Goexit
			pool.Go(gopool.Func(func() { ln.run(pool) }))
		}
	}()
	for work := ln.next(); work != nil; work = ln.next() {
		work()
	}
	finished = true
}

func (ln *lane) next() (work func()) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.running = len(ln.work) > 0; ln.running {
		work, ln.work[0], ln.work = ln.work[0], nil, ln.work[1:]
	}
	return work
}
