package router

import (
	"context"
	"sync"
	"time"

	"github.com/granary/granary/internal/scheduler"
)

// A hop is a call that runs on a pooled goroutine, so that its caller can leave
// at its own deadline whatever the callee does.
type hop[G, A, R any] struct {
	request scheduler.Request
	method  *Method[G, A, R]
	from    *Origin
	key     string
	visit   visit
	arrived scheduler.Instant
	args    A
	results R
	outcome outcome
	// refusal is the reason why it did not run.
	refusal error
	bell    *bell
}

// await brings the call to its gate, and reports whether it ended, or was taken out
// of line, before ctx did.
func (h *hop[G, A, R]) await(ctx context.Context, out *scheduler.Outgoing, gate *scheduler.Gate, bytes int) bool {
	bells := h.from.router.bells.Mine()
	h.bell, h.arrived = bells.get(), out.At
	place := gate.Submit(&h.request, out.At, bytes, h)
	if place.AtOnce() {
		h.from.router.Pool.Go(h)
	}
	if bells.await(ctx, h.bell, out.Left()) {
		return true
	}
	gate.Withdraw(place, scheduler.Why(ctx))
	for len(h.bell.rung) > 0 {
		if <-h.bell.rung {
			return true
		}
	}
	return false
}

// Run implements [scheduler.Task].
func (h *hop[G, A, R]) Run() {
	if err := h.request.StartCall(h.arrived); err != nil {
		h.Reject(err)
		return
	}
	defer func() { h.bell.rung <- true }() // deferred, because the method may call runtime.Goexit
	h.results = h.method.execute(&h.request, &h.visit, h.from.router, h.args, h.from, nil, &h.outcome)
}

// Reject implements [scheduler.Task].
func (h *hop[G, A, R]) Reject(cause error) {
	h.refusal = cause
	h.visit.refuse(h.key, cause)
	h.bell.rung <- true
}

// Watching a context costs a sixth of a hop, and most hops end within
// microseconds. So a caller at first waits for its bell alone, and one clock for
// many callers tells those that are still waiting, within a glance, to watch their
// contexts too. A callee that ignores a cancellation thus keeps its caller for up
// to a glance. A deadline is kept exactly.
const glance = time.Millisecond

// A bell is rung with true when the call has ended, and with false after a glance.
type bell struct {
	rung chan bool
	// at is its place in bells.waiting, or -1.
	at int
}

type bells struct {
	mu            sync.Mutex
	free, waiting []*bell
	clock         *time.Timer
	running       bool
}

func (bs *bells) get() (b *bell) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if top := len(bs.free) - 1; top >= 0 {
		b, bs.free = bs.free[top], bs.free[:top]
	} else {
		b = &bell{rung: make(chan bool, 2)}
	}
	b.at, bs.waiting = len(bs.waiting), append(bs.waiting, b)
	switch {
	case bs.running:
	case bs.clock == nil:
		bs.clock = time.AfterFunc(glance, bs.ringWaiting)
	default:
		bs.clock.Reset(glance)
	}
	bs.running = true
	return b
}

func (bs *bells) ringWaiting() {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	for _, b := range bs.waiting {
		b.at = -1
		b.rung <- false
	}
	clear(bs.waiting)
	bs.waiting, bs.running = bs.waiting[:0], false
}

// await reports whether the call ended before ctx did. Left is the time until the
// deadline.
func (bs *bells) await(ctx context.Context, b *bell, left time.Duration) bool {
	ended := left > 4*glance && <-b.rung
	for !ended {
		select {
		case ended = <-b.rung:
		case <-ctx.Done():
			return false // the bell will yet be rung, so it is not reused
		}
	}
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if b.at >= 0 {
		last := len(bs.waiting) - 1
		bs.waiting[b.at], bs.waiting[last].at = bs.waiting[last], b.at
		bs.waiting[last], bs.waiting = nil, bs.waiting[:last]
	}
	const mostKept = 1024
	if len(b.rung) == 0 && len(bs.free) < mostKept {
		bs.free = append(bs.free, b)
	}
	return true
}
