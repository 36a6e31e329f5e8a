// Package gopool runs tasks on reused goroutines, whose stacks have already
// grown. It never limits concurrency: no task waits for another to end.
package gopool

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A Task is work for one goroutine.
type Task interface{ Run() }

// Func makes a Task of a function.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// A Pool is ready to use as its zero value.
type Pool struct{ crews Striped[crew] }

// Go runs t on another goroutine. It never blocks.
func (p *Pool) Go(t Task) { p.crews.Mine().add(t) }

// Queued returns how many tasks have yet to start, which are many only if every core is busy.
func (p *Pool) Queued() (n int) {
	for c := range p.crews.All {
		c.mu.Lock()
		n += len(c.queue) - c.next
		c.mu.Unlock()
	}
	return n
}

// Trim ends the goroutines that have been idle since the last Trim.
func (p *Pool) Trim() {
	for c := range p.crews.All {
		c.trim()
	}
}

// Close ends the idle goroutines and waits, until ctx ends, for the busy ones.
// Go still works afterwards, but keeps no goroutine.
func (p *Pool) Close(ctx context.Context) {
	for c := range p.crews.All {
		c.close(ctx)
	}
}

// A crew is the goroutines that serve some of a pool's callers.
//
// Waking a goroutine costs more than most tasks do. So while tasks are queued,
// exactly one goroutine is on its way to them. Whoever takes a task and leaves
// others behind first sees to that, in case its own blocks, and comes back for more
// if it does not. A burst of short tasks thus runs on a goroutine or two.
type crew struct {
	mu sync.Mutex
	// queue[next:] has yet to start.
	queue []Task
	next  int
	// summoned is set while a goroutine is on its way to the queue.
	summoned bool
	// tired is set when a goroutine has stopped because its shift was over.
	tired bool
	// idle is a stack, so that the same few goroutines stay warm.
	idle []chan struct{}
	// unused counts the bottom of the stack that no task has needed since Trim.
	unused int
	live   int
	closed chan struct{} // made by Close, closed when live reaches zero
}

func (c *crew) add(t Task) {
	c.mu.Lock()
	if len(c.queue) == cap(c.queue) && c.next > len(c.queue)/2 {
		c.queue, c.next = slices.Delete(c.queue, 0, c.next), 0
	}
	c.queue = append(c.queue, t)
	c.unlockAndSummon()
}

// unlockAndSummon sees to it that a goroutine comes for the queued tasks.
func (c *crew) unlockAndSummon() {
	if c.summoned || c.next == len(c.queue) {
		c.mu.Unlock()
		return
	}
	c.summoned = true
	top := len(c.idle) - 1
	if top < 0 {
		c.live++
		c.mu.Unlock()
		go c.work()
		return
	}
	wake := c.idle[top]
	c.idle = c.idle[:top]
	c.unused = min(c.unused, top)
	c.mu.Unlock()
	wake <- struct{}{}
}

// A shift is how long a goroutine goes on taking tasks. Go runs a goroutine that was just
// woken before all others, so a crew that is never out of work would starve those that
// read and write connections. After a shift, the successor first lets them run.
const shift = 500 * time.Microsecond

func (c *crew) work() {
	defer c.retire() // deferred, because a task may call runtime.Goexit
	wake := make(chan struct{}, 1)
	for wanted := true; wanted; _, wanted = <-wake {
		c.mu.Lock()
		if c.tired {
			c.tired = false
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		c.summoned = false
		var began time.Time
		for c.next < len(c.queue) {
			if !began.IsZero() && time.Since(began) > shift {
				c.tired = true
				break
			}
			t := c.take()
			if began.IsZero() && c.next < len(c.queue) { // a lone task needs no clock
				began = time.Now()
			}
			c.unlockAndSummon()
			t.Run()
			c.mu.Lock()
		}
		if c.closed != nil {
			c.mu.Unlock()
			return
		}
		c.idle = append(c.idle, wake)
		c.mu.Unlock()
	}
}

func (c *crew) take() Task {
	t := c.queue[c.next]
	c.queue[c.next] = nil
	if c.next++; c.next == len(c.queue) {
		c.queue, c.next = c.queue[:0], 0
	}
	return t
}

func (c *crew) retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live--; c.live == 0 && c.closed != nil {
		close(c.closed)
		c.closed = make(chan struct{})
	}
}

func (c *crew) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismiss(c.unused)
}

func (c *crew) dismiss(n int) {
	for _, wake := range c.idle[:n] {
		close(wake)
	}
	c.idle = slices.Delete(c.idle, 0, n)
	c.unused = len(c.idle)
}

func (c *crew) close(ctx context.Context) {
	c.mu.Lock()
	if c.closed == nil {
		c.closed = make(chan struct{})
	}
	c.dismiss(len(c.idle))
	closed, live := c.closed, c.live
	c.mu.Unlock()
	if live > 0 {
		select {
		case <-closed:
		case <-ctx.Done():
		}
	}
}
