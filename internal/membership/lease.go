package membership

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrLeaseEnded means that this life of the silo is over: it was evicted, has
// left or is closed.
var ErrLeaseEnded = errors.New("the silo's membership has ended")

// A Lease is a silo's right to start turns. It lapses when heartbeats fail,
// holds again when they resume, and ends once, for good.
type Lease struct {
	term atomic.Pointer[term] // nil before the first renewal and after the end

	mu      sync.Mutex
	ended   bool
	changed chan struct{}
}

// A term's end is kept by both clocks: suspending a machine stops the monotonic
// one, and the wall clock can be set back.
type term struct {
	until     time.Time
	untilWall int64
}

func newLease() *Lease { return &Lease{changed: make(chan struct{})} }

// Holds reports whether the lease holds at now, a fresh reading of [time.Now].
func (l *Lease) Holds(now time.Time) bool {
	t := l.term.Load()
	return t != nil && now.Before(t.until) && now.UnixNano() < t.untilWall
}

// Wait returns nil once the lease holds, [ErrLeaseEnded] once it never will
// again, or the context's error.
func (l *Lease) Wait(ctx context.Context) error {
	for {
		l.mu.Lock()
		ended, changed := l.ended, l.changed
		l.mu.Unlock()
		if ended {
			return ErrLeaseEnded
		}
		if l.Holds(time.Now()) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// renew grants the term earned by a heartbeat that was sent at the given time.
func (l *Lease) renew(sent time.Time) {
	until := sent.Add(leaseLength)
	l.set(&term{until, until.UnixNano()})
}

func (l *Lease) end() { l.set(nil) }

func (l *Lease) set(t *term) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	l.term.Store(t)
	l.ended = t == nil
	close(l.changed)
	l.changed = make(chan struct{})
}
