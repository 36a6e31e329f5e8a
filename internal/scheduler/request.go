package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/telemetry"
)

// A Mode says which other requests a request may be open with.
type Mode uint8

const (
	// Exclusive requests are open only with interleaved ones.
	Exclusive Mode = iota
	// Shared requests are also open with each other.
	Shared
	// Interleaved requests neither wait for others to end nor hold them back.
	Interleaved
)

// A Request is one call, hook or timer tick, and the context that its code
// receives. It is the one allocation of a local call, and is never reused,
// because users keep contexts.
//
// As a context it has its parent's cancellation, call chain and trace but none of
// its other values, and it ends when the request does.
type Request struct {
	parent   context.Context
	method   *string
	deadline Instant
	// watch is made only if somebody asks for Done, or finds an error.
	watch atomic.Pointer[watch]

	// Set on admission, and guarded by the gate's lock.
	seat       *Seat
	prev, next *Request
	goroutine  int64
	called     bool // it has called a grain, so it may be part of a deadlock
	elder      bool // it was open when its seat began to drain
	reported   bool // it has been reported as overdue

	// leaves is set if the caller stops waiting once its context has ended.
	leaves bool
	mode   Mode
	kind   kind
	depth  uint16
}

type kind uint8

const (
	call kind = iota
	hook
	tick
	// keepAliveTick is a tick that counts as use of the activation.
	keepAliveTick
)

// A watch is the real context behind a Request's Done and Err.
type watch struct {
	context.Context
	cancel func()
}

// ended stands in for the watch of a request that ended unwatched.
var ended = func() *watch {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return &watch{ctx, func() {}}
}()

// Init prepares a call of the named method. Depth counts the calls that are
// waiting for it.
func (r *Request) Init(parent context.Context, method *string, mode Mode, deadline Instant, depth int) {
	r.parent, r.method, r.mode, r.deadline, r.depth = parent, method, mode, deadline, uint16(depth)
}

// CallerLeaves says that the caller will stop waiting once its context has ended.
func (r *Request) CallerLeaves() { r.leaves = true }

// SetMode changes the mode of a request that has not yet come to a gate.
func (r *Request) SetMode(mode Mode) { r.mode = mode }

// Seat returns the seat that the request was admitted to.
func (r *Request) Seat() *Seat { return r.seat }

// Name returns the grain and method of an admitted request.
func (r *Request) Name() string { return r.nameAt(r.seat.gate) }

func (r *Request) nameAt(g *Gate) string { return g.host.Name(g) + "." + *r.method }

// Deadline implements [context.Context].
func (r *Request) Deadline() (time.Time, bool) {
	return r.seat.gate.scheduler.epoch.Add(time.Duration(r.deadline)), true
}

// Done implements [context.Context].
func (r *Request) Done() <-chan struct{} { return r.watched().Done() }

// Err implements [context.Context].
func (r *Request) Err() error {
	if r.watch.Load() == nil && r.expired(r.seat.gate.scheduler.Now()) == nil {
		return nil
	}
	w := r.watched()
	if errors.Is(r.parent.Err(), context.Canceled) {
		w.cancel() // sooner than the parent's own goroutine would
	}
	return w.Err()
}

type requestKey struct{}

// Value implements [context.Context].
func (r *Request) Value(key any) any {
	switch key.(type) {
	case requestKey:
		return r
	case chainKey:
		return r.parent.Value(key)
	}
	if telemetry.Carries(key) {
		if parent, ok := r.parent.(*Request); ok {
			return parent.Value(key)
		}
		return telemetry.Inherit(r.parent, key)
	}
	// The watch holds nothing but the means by which derived contexts attach to
	// it without a goroutine.
	if w := r.watch.Load(); w != nil {
		return w.Value(key)
	}
	return nil
}

// String keeps fmt from reading fields that other goroutines write.
func (r *Request) String() string { return "granary.call(" + r.Name() + ")" }

func (r *Request) watched() *watch {
	if w := r.watch.Load(); w != nil {
		return w
	}
	deadline, _ := r.Deadline()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	w := &watch{ctx, cancel}
	if r.parent.Done() != nil {
		stop := context.AfterFunc(r.parent, func() {
			// A parent's deadline is never before ours, which reports itself.
			if errors.Is(r.parent.Err(), context.Canceled) {
				cancel()
			}
		})
		w.cancel = func() { stop(); cancel() }
	}
	if !r.watch.CompareAndSwap(nil, w) {
		w.cancel()
	}
	return r.watch.Load()
}

// Cancel ends the request's context. A request that is still waiting will not run.
func (r *Request) Cancel() {
	if !r.watch.CompareAndSwap(nil, ended) {
		r.watch.Load().cancel()
	}
}

// FirstInLine returns the context of the call that has waited longest at the gate of
// an open request, or else the request's parent. It is good only for its values.
func (r *Request) FirstInLine() context.Context {
	g := r.seat.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue == nil || g.queue.empty() {
		return r.parent
	}
	return earlier(g.queue.ordered.head, g.queue.interleaved.head).request.parent
}

// Abandoned says why the caller of an open request has stopped waiting for it, if so.
func (r *Request) Abandoned() error {
	if !r.leaves {
		return nil
	}
	return r.expired(r.seat.gate.scheduler.Now())
}

// expired says why nobody wants the request any more, if so. Unlike Err it
// works before admission, and reads no clock.
func (r *Request) expired(now Instant) error {
	if now >= r.deadline {
		return context.DeadlineExceeded
	}
	for {
		if w := r.watch.Load(); w != nil && w.Err() != nil {
			return w.Err()
		}
		parent, ok := r.parent.(*Request)
		if !ok {
			return Why(r.parent)
		}
		r = parent
	}
}

// Why returns ctx's error together with its cause, or nil if ctx is live.
func Why(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); !errors.Is(cause, err) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

// scopeOf returns the request on whose behalf ctx is used, or else the baton that
// stands in for its turn. Both may be nil.
func scopeOf(ctx context.Context) (*Request, *baton) {
	if r, ok := ctx.(*Request); ok {
		return r, nil
	}
	scope := ctx.Value(requestKey{})
	r, _ := scope.(*Request)
	b, _ := scope.(*baton)
	return r, b
}

func requestOf(ctx context.Context) *Request {
	r, _ := scopeOf(ctx)
	return r
}
