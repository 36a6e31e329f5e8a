package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/petermattis/goid"
)

// ErrNoTurn is the cause when something that needs the turn is done without it.
var ErrNoTurn = errors.New("this goroutine does not have the grain's turn: " +
	"only methods, hooks, timers and functions given to All do, not Await bodies or goroutines of your own")

// Start moves the turn of a request that was admitted elsewhere to the calling
// goroutine. After an error the request has been ended, and must not run.
func (r *Request) Start() error { return r.StartCall(never) }

// StartCall is Start for a call that arrived at the given time, and so may be shed.
func (r *Request) StartCall(arrived Instant) error {
	s := r.seat
	s.gate.mu.Lock()
	r.goroutine = goid.Get()
	s.refund()
	s.holder = r.goroutine
	if r.deadline == never && r.kind != call {
		r.deadline = s.gate.scheduler.Now().Add(DefaultTimeout)
	}
	s.gate.mu.Unlock()
	return r.check(arrived)
}

// check ends a request that has just got its first turn after a wait, if it may
// no longer run.
func (r *Request) check(arrived Instant) error {
	s, now := r.seat.gate.scheduler, time.Now()
	var err error
	if !s.Lease.Holds(now) {
		err = r.awaitLease(r)
		now = time.Now()
	}
	if r.seat.Err() != nil {
		err = ErrClosed
	} else if err == nil {
		at := s.At(now)
		if err = r.expired(at); err == nil && arrived != never && r.givesWay(arrived, at) {
			err = errShed
		}
	}
	if err != nil {
		r.Exit()
	}
	return err
}

// ErrLeaseOver is the reason for discarding the activations of a silo that is
// no longer a member of its cluster.
var ErrLeaseOver = errors.New("the silo is no longer a member of the cluster")

// awaitLease stalls while the lease has lapsed. It reads the clock itself: a
// flag set by a timer would be wrong after a pause.
func (r *Request) awaitLease(ctx context.Context) error {
	lease := r.seat.gate.scheduler.Lease
	for !lease.Holds(time.Now()) {
		if err := lease.Wait(ctx); err != nil {
			if ctx.Err() != nil {
				return errors.Join(Why(ctx), errLeaseLapsed)
			}
			r.seat.Discard(ErrLeaseOver)
			return ErrLeaseOver
		}
	}
	return nil
}

var errLeaseLapsed = errors.New("the silo could not renew its lease in the store")

func (s *Seat) hasTurn() bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	return s.holder == goid.Get()
}

// yield gives up the turn if the calling goroutine has it and may. It returns
// the request to resume, or nil.
func (s *Seat) yield() *Request {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if s.holder != goid.Get() || s.pinned {
		return nil
	}
	r := s.running
	s.release()
	return r
}

// resume takes the turn for an open request. It returns with the turn even when
// it fails, so that a discarded activation unwinds one request at a time.
func (r *Request) resume() error {
	s := r.seat
	g := s.gate
	g.mu.Lock()
	if s.holder == nobody { // a free turn has no takers, or pump would have given it away
		s.holder, s.running = goid.Get(), r
		g.mu.Unlock()
		return r.mayContinue()
	}
	t := g.scheduler.tickets.Get().(*ticket)
	*t = ticket{request: r, resumes: true, goroutine: goid.Get(), wake: t.wake}
	g.push(&s.needBacklog().inside, t)
	g.mu.Unlock()
	<-t.wake
	t.request = nil
	g.scheduler.tickets.Put(t)
	return r.mayContinue()
}

// mayContinue holds up a request that has waited until its silo has the lease.
// Cancellation cannot cut that short, since returning is what resumes the turn.
func (r *Request) mayContinue() error {
	if r.seat.Err() == nil {
		_ = r.awaitLease(context.Background()) // its failure discards the seat
	}
	return r.seat.Err()
}

// Pinned runs fn, during which the calling goroutine keeps the turn even where
// it waits. It fails without running fn if the goroutine does not have the turn
// or the seat was discarded.
func (s *Seat) Pinned(fn func()) error {
	s.gate.mu.Lock()
	mine, was, r := s.holder == goid.Get(), s.pinned, s.running
	s.pinned = was || mine
	s.gate.mu.Unlock()
	if !mine {
		return ErrNoTurn
	}
	defer func() {
		s.gate.mu.Lock()
		s.pinned = was
		s.gate.mu.Unlock()
	}()
	if err := s.Err(); err != nil {
		return err
	}
	fn()
	_ = r.mayContinue() // if it fails, so does the request's reply
	return nil
}
