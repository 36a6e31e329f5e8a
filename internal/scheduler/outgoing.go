package scheduler

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/petermattis/goid"

	"github.com/granary/granary/internal/fault"
)

// Outgoing is the caller's side of one grain call: whose call it is, when it
// ends, and the turn that the caller gives up while it waits.
type Outgoing struct {
	// Context is the parent of the callee's request.
	Context context.Context
	// Waiter is who waits for this call, or nil if no request does.
	Waiter Waiter
	// Now and At are the one reading of the clock that the call needs.
	Now          time.Time
	At, Deadline Instant
	// Depth counts the requests that wait for this call.
	Depth int
	// OwnDeadline is set when the deadline is not simply the caller's own, so
	// that nobody further up is already keeping it.
	OwnDeadline bool

	// turn is the request whose turn the calling goroutine has.
	turn *Request
	// baton is set instead if the goroutine holds one.
	baton   *baton
	yielded bool
}

// Begin describes a call made with ctx, through a reference that belongs to
// from if that is not nil. An error is the reason why the call must not be made.
func (o *Outgoing) Begin(ctx context.Context, s *Scheduler, from *Seat) error {
	now := time.Now()
	at := s.At(now)
	o.Context, o.Now, o.At, o.Deadline = ctx, now, at, at+Instant(DefaultTimeout)
	r, b := scopeOf(ctx)
	if r != nil || from != nil {
		if err := o.attribute(r, from); err != nil {
			return err
		}
		if o.Depth > s.Limits.Depth {
			return overloaded("calls are nested in one chain", s.Limits.Depth, "Depth")
		}
	}
	if b != nil && o.turn == nil && b.held() {
		o.baton = b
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

// Left returns the time that the call had when it began.
func (o *Outgoing) Left() time.Duration { return time.Duration(o.Deadline - o.At) }

// attribute finds the request that will wait for the call. The turn is better
// evidence than the context, which may be an old one or Background.
func (o *Outgoing) attribute(named *Request, from *Seat) error {
	var caller *Request
	var err error
	if from != nil && (named == nil || named.seat != from) {
		caller, err = o.consult(from, nil)
	}
	if err == nil && named != nil && caller == nil {
		caller, err = o.consult(named.seat, named)
	}
	if caller != nil {
		o.Depth = int(caller.depth) + 1
	}
	if caller != named {
		o.Context = context.WithValue(o.Context, requestKey{}, caller)
	}
	if h, ok := o.Waiter.(*holder); ok {
		o.Context = context.WithValue(o.Context, holderKey{}, h)
	}
	return err
}

// consult returns the request of s that waits for the call, if one does.
func (o *Outgoing) consult(s *Seat, named *Request) (caller *Request, _ error) {
	if err := s.Err(); err != nil {
		return nil, fmt.Errorf("the calling activation was discarded: %w", err)
	}
	goroutine := goid.Get()
	s.gate.mu.Lock()
	pinned, own := s.pinned, named != nil && named.goroutine == goroutine
	if s.holder == goroutine {
		caller, o.turn = s.running, s.running
	} else if named != nil && s.isOpen(named) {
		caller = named
	}
	if caller != nil {
		caller.called = true
	}
	s.gate.mu.Unlock()
	switch {
	case caller == nil:
	case o.turn != nil && pinned:
		o.Waiter = &holder{request: caller, pinned: true}
	case o.turn != nil || own: // or an Await body
		o.Waiter = caller
	case endsWith(o.Context, caller):
		// A goroutine of the user's own. Its call must finish before the request
		// does or be cancelled, so the request as good as waits for it.
		o.Waiter = &holder{request: caller}
	default:
		caller = nil
	}
	return caller, nil
}

// endsWith reports whether ctx is cancelled when r ends. The context package has
// no way to ask, so this follows embedded parents, which is how every derived
// context but that of WithoutCancel holds its own. In doubt it says no.
func endsWith(ctx context.Context, r *Request) bool {
	for ctx != context.Context(r) {
		v := reflect.Indirect(reflect.ValueOf(ctx))
		if v.Kind() != reflect.Struct || ctx.Done() == nil {
			return false
		}
		field, ok := v.Type().FieldByName("Context")
		if !ok || !field.Anonymous {
			return false
		}
		parent, err := v.FieldByIndexErr(field.Index)
		if err != nil || !parent.CanInterface() {
			return false
		}
		if ctx, ok = reflect.TypeAssert[context.Context](parent); !ok {
			return false
		}
	}
	return true
}

// Hand prepares r as the call, and gives up the caller's turn.
func (o *Outgoing) Hand(r *Request, method *string, mode Mode) {
	r.Init(o.Context, method, mode, o.Deadline, o.Depth)
	r.leaves = o.OwnDeadline
	o.Yield()
}

// HasTurn reports whether the caller must call Resume before it goes on.
func (o *Outgoing) HasTurn() bool { return o.turn != nil || o.baton != nil }

// Yield gives up the caller's turn, if it has one. The arguments must have been
// copied by then, since they may be the caller's state.
func (o *Outgoing) Yield() {
	if o.HasTurn() && !o.yielded {
		o.yield()
	}
}

func (o *Outgoing) yield() {
	if o.yielded = o.baton != nil; o.yielded {
		o.baton.pass()
		return
	}
	o.yielded = o.turn.seat.yield() != nil
}

// Resume takes back the turn that Yield gave up. It fails if the caller was
// discarded meanwhile.
func (o *Outgoing) Resume() error {
	switch {
	case o.baton != nil:
		if o.yielded {
			o.baton.take()
		}
		return nil
	case o.yielded:
		return interrupted(o.turn.resume())
	}
	return interrupted(o.turn.mayContinue())
}

// interrupted is what a wait returns to a discarded activation.
func interrupted(cause error) error {
	if cause == nil {
		return nil
	}
	return fault.Unknown("granary: the waiting activation was discarded: %w", cause)
}
