// Package gopool runs tasks on reused goroutines, whose stacks have already
// grown. It never limits concurrency: no task waits for another to end.
package gopool

import (
	"context"
	"slices"
	"sync"
)

// A Task is work for one goroutine.
type Task interface{ Run() }

// Func makes a Task of a function.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// A Pool is ready to use as its zero value.
//
// Waking a goroutine costs more than most tasks do. So while tasks are queued,
// exactly one goroutine is on its way to them. Whoever takes a task and leaves
// others behind first sees to that, in case its own blocks, and comes back for more
// if it does not. A burst of short tasks thus runs on a goroutine or two.
type Pool struct {
	mu sync.Mutex
	// queue[next:] has yet to start.
	queue []Task
	next  int
	// summoned is set while a goroutine is on its way to the queue.
	summoned bool
	// idle is a stack, so that the same few goroutines stay warm.
	idle []chan struct{}
	// unused counts the bottom of the stack that no task has needed since Trim.
	unused int
	live   int
	closed chan struct{} // made by Close, closed when live reaches zero
}

// Go runs t on another goroutine. It never blocks.
func (p *Pool) Go(t Task) {
	p.mu.Lock()
	if len(p.queue) == cap(p.queue) && p.next > len(p.queue)/2 {
		p.queue, p.next = slices.Delete(p.queue, 0, p.next), 0
	}
	p.queue = append(p.queue, t)
	p.unlockAndSummon()
}

// unlockAndSummon sees to it that a goroutine comes for the queued tasks.
func (p *Pool) unlockAndSummon() {
	if p.summoned || p.next == len(p.queue) {
		p.mu.Unlock()
		return
	}
	p.summoned = true
	top := len(p.idle) - 1
	if top < 0 {
		p.live++
		p.mu.Unlock()
		go p.work()
		return
	}
	wake := p.idle[top]
	p.idle = p.idle[:top]
	p.unused = min(p.unused, top)
	p.mu.Unlock()
	wake <- struct{}{}
}

func (p *Pool) work() {
	defer p.retire() // deferred, because a task may call runtime.Goexit
	wake := make(chan struct{}, 1)
	for wanted := true; wanted; _, wanted = <-wake {
		p.mu.Lock()
		p.summoned = false
		for p.next < len(p.queue) {
			t := p.take()
			p.unlockAndSummon()
			t.Run()
			p.mu.Lock()
		}
		if p.closed != nil {
			p.mu.Unlock()
			return
		}
		p.idle = append(p.idle, wake)
		p.mu.Unlock()
	}
}

func (p *Pool) take() Task {
	t := p.queue[p.next]
	p.queue[p.next] = nil
	if p.next++; p.next == len(p.queue) {
		p.queue, p.next = p.queue[:0], 0
	}
	return t
}

func (p *Pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live--; p.live == 0 && p.closed != nil {
		close(p.closed)
		p.closed = make(chan struct{})
	}
}

// Trim ends the goroutines that have been idle since the last Trim.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dismiss(p.unused)
}

func (p *Pool) dismiss(n int) {
	for _, wake := range p.idle[:n] {
		close(wake)
	}
	p.idle = slices.Delete(p.idle, 0, n)
	p.unused = len(p.idle)
}

// Close ends the idle goroutines and waits, until ctx ends, for the busy ones.
// Go still works afterwards, but keeps no goroutine.
func (p *Pool) Close(ctx context.Context) {
	p.mu.Lock()
	if p.closed == nil {
		p.closed = make(chan struct{})
	}
	p.dismiss(len(p.idle))
	closed, live := p.closed, p.live
	p.mu.Unlock()
	if live > 0 {
		select {
		case <-closed:
		case <-ctx.Done():
		}
	}
}
