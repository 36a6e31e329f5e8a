// Package gopool runs tasks on reused goroutines, whose stacks have already
// grown. It never limits concurrency and never queues a task.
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
type Pool struct {
	mu sync.Mutex
	// idle is a stack, so that the same few goroutines stay warm.
	idle []chan Task
	// unused counts the bottom of the stack that no task has needed since Trim.
	unused int
	live   int
	closed chan struct{} // made by Close, closed when live reaches zero
}

// Go runs t at once on another goroutine. It never blocks.
func (p *Pool) Go(t Task) {
	p.mu.Lock()
	top := len(p.idle) - 1
	if top < 0 {
		p.live++
		p.mu.Unlock()
		go p.work(t)
		return
	}
	next := p.idle[top]
	p.idle = p.idle[:top]
	p.unused = min(p.unused, top)
	p.mu.Unlock()
	next <- t
}

func (p *Pool) work(t Task) {
	defer p.retire() // deferred, because a task may call runtime.Goexit
	next := make(chan Task, 1)
	for t != nil {
		t.Run()
		p.mu.Lock()
		if p.closed != nil {
			p.mu.Unlock()
			return
		}
		p.idle = append(p.idle, next)
		p.mu.Unlock()
		t = <-next
	}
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
	for _, next := range p.idle[:n] {
		close(next)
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
