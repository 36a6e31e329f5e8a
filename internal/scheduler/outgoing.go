package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/petermattis/goid"

	"github.com/granary/granary/internal/fault"
)

// Outgoing is the caller's side of one grain call: whose call it is, when it
// ends, and the turn that the caller gives up while it waits.
type Outgoing struct {
	// Context is the parent of the callee's request.
	Context context.Context
	// Caller is the request that waits for this call, or nil.
	Caller   *Request
	Deadline Instant
	// Depth counts the requests that wait for this call.
	Depth int
	// OwnDeadline is set when the deadline is not simply the caller's own, so
	// that nobody further up is already keeping it.
	OwnDeadline bool

	hasTurn bool
	yielded *Request
}

// Begin describes a call made with ctx, through a reference that belongs to
// from if that is not nil. An error is the reason why the call must not be made.
func (o *Outgoing) Begin(ctx context.Context, s *Scheduler, from *Seat, now time.Time) error {
	at := s.At(now)
	o.Context, o.Deadline = ctx, at+Instant(DefaultTimeout)
	r := requestOf(ctx)
	if r != nil || from != nil {
		if err := o.attribute(r, from); err != nil {
			return err
		}
		if o.Depth > s.Limits.Depth {
			return overloaded("calls are nested in one chain", s.Limits.Depth, "Depth")
		}
	}
	// Instants of another silo's scheduler mean nothing here.
	if r != nil && ctx == context.Context(r) && r.seat.gate.scheduler == s {
		o.Deadline = r.deadline
		return r.expired(at)
	}
	if deadline, ok := ctx.Deadline(); ok {
		o.Deadline, o.OwnDeadline = at.Add(deadline.Sub(now)), true
		if r != nil {
			inherited, _ := r.Deadline()
			o.OwnDeadline = !deadline.Equal(inherited)
		}
		if o.Deadline <= at {
			return context.DeadlineExceeded
		}
	}
	return Why(ctx)
}

// attribute finds the request that will wait for the call. The turn is better
// evidence than the context, which may be an old one or Background.
func (o *Outgoing) attribute(named *Request, from *Seat) error {
	goroutine := goid.Get()
	if from != nil && (named == nil || named.seat != from) {
		if err := o.consult(from, nil, goroutine); err != nil {
			return err
		}
	}
	if named != nil && !o.hasTurn {
		if err := o.consult(named.seat, named, goroutine); err != nil {
			return err
		}
	}
	if o.Caller != nil {
		o.Depth = int(o.Caller.depth) + 1
	}
	if o.Caller != named {
		o.Context = context.WithValue(o.Context, requestKey{}, o.Caller)
	}
	return nil
}

func (o *Outgoing) consult(s *Seat, named *Request, goroutine int64) error {
	if err := s.Err(); err != nil {
		return fmt.Errorf("the calling activation was discarded: %w", err)
	}
	s.gate.mu.Lock()
	o.hasTurn = s.holder == goroutine
	open := named != nil && s.isOpen(named)
	switch {
	case o.hasTurn:
		o.Caller = s.running
		o.Caller.called = true
	case open:
		named.called = true
		if named.goroutine == goroutine { // an Await body
			o.Caller = named
		}
	}
	s.gate.mu.Unlock()
	// A goroutine of the user's own counts only while its context ends with the
	// request: such a call must finish first or be cancelled. Deriving that kind
	// of context makes the request watched.
	if o.Caller == nil && open && o.Context.Done() != nil && named.watch.Load() != nil {
		o.Caller = named
	}
	return nil
}

// Yield gives up the caller's turn, if it has one. The arguments must have been
// copied by then, since they may be the caller's state.
func (o *Outgoing) Yield() {
	if o.hasTurn && o.yielded == nil {
		o.yielded = o.Caller.seat.yield()
	}
}

// Resume takes back the turn that Yield gave up. It fails if the caller was
// discarded meanwhile.
func (o *Outgoing) Resume() error {
	if !o.hasTurn {
		return nil
	}
	return o.resume()
}

func (o *Outgoing) resume() error {
	var err error
	if r := o.yielded; r != nil {
		o.yielded = nil
		err = r.resume()
	} else {
		err = o.Caller.mayContinue()
	}
	return interrupted(err)
}

// interrupted is what a wait returns to a discarded activation.
func interrupted(cause error) error {
	if cause == nil {
		return nil
	}
	return fault.Unknown("granary: the waiting activation was discarded: %w", cause)
}
