package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/scheduler"
)

// A Reason says why an activation is ending.
type Reason uint8

// The reasons.
const (
	Idle Reason = iota + 1
	Requested
	LowMemory
	Shutdown
	Failed
	Migrating
	Deleted
)

// String returns the reason in a word or two.
func (r Reason) String() string {
	names := [...]string{Idle: "idle", Requested: "requested", LowMemory: "low memory", Shutdown: "shutdown", Failed: "failed", Migrating: "migrating", Deleted: "deleted"}
	if r == 0 || int(r) >= len(names) {
		return fmt.Sprintf("Reason(%d)", uint8(r))
	}
	return names[r]
}

// opener is the task that brings an activation into service. It has a goroutine
// of its own, since it serves every waiting caller and must outlast any of them.
type opener Activation

func (o *opener) Run() {
	a := (*Activation)(o)
	var refusal error
	served := false
	defer func() { // deferred, because the user's code may call runtime.Goexit
		if served {
			return
		}
		if refusal == nil {
			refusal = a.failed(a.Seat.Err())
		}
		a.leave(refusal)
	}()
	a.slot.deleted.Store(false)
	if refusal = a.backOff(); refusal != nil {
		return
	}
	memory, refusal := a.register()
	if refusal == nil && a.slot.departure.Load() != nil {
		refusal = a.depart(memory) // it is wanted elsewhere before it has begun
		if refusal == nil {
			memory, refusal = a.register() // never its own again: others may have run since
		}
	}
	if refusal != nil {
		return
	}
	if a.runErrand() {
		refusal = scheduler.ErrClosed
		return
	}
	a.catalog().relieveMemory()
	r, err := a.Seat.Hook(context.Background(), &onActivate)
	if err == nil {
		err = a.run(r, func(context.Context) error { return a.reportActivate(r, memory) })
	}
	if refusal = a.passOn(err, memory); refusal != nil {
		return
	}
	if served = err == nil && a.Seat.Serve(a.ready); !served {
		refusal = a.failed(cmp.Or(err, a.Seat.Err(), errWithdrawn))
		if len(memory) > 0 {
			a.lostMemory(refusal)
		}
	} else if a.slot.departure.Load() != nil {
		a.drain(Migrating)
	}
}

func (a *Activation) ready() bool {
	ready := a.stage.CompareAndSwap(activating, active)
	if ready {
		a.slot.failure.Store(nil)
	}
	return ready
}

var errWithdrawn = errors.New("the grain called Deactivate while it was activating; to refuse calls, return an error from OnActivate")

// backOff spaces out the attempts to activate a grain that keeps failing.
func (a *Activation) backOff() error {
	f := a.slot.failure.Load()
	if f == nil || a.slot.hasErrand() {
		return nil
	}
	wait := time.Duration(f.retryAt - a.catalog().Scheduler.Now())
	if wait > longestBackoffWait {
		return f.err
	}
	time.Sleep(wait)
	return nil
}

func (a *Activation) activate(ctx context.Context, memory map[string][]byte) error {
	if err := a.Seat.Err(); err != nil {
		return err
	}
	a.Instance = a.slot.table().Construct(a)
	object := a.Instance.Object()
	if object == nil {
		return errors.New("its constructor returned nil")
	}
	if err := a.slot.table().checkHooks(object); err != nil {
		return err
	}
	if !a.stage.CompareAndSwap(constructing, activating) {
		return errWithdrawn
	}
	if err := a.loadStates(ctx); err != nil {
		return err
	}
	a.unpack(memory)
	if hook, ok := object.(activator); ok {
		if err := hook.OnActivate(ctx); err != nil {
			return fmt.Errorf("OnActivate: %w", fault.Returned(err, nil))
		}
	}
	return nil
}

// ErrActivation is a cause given to the calls that waited for a failed activation.
var ErrActivation = errors.New("the grain failed to activate")

// failed records a failed activation and returns what its waiting calls are told.
func (a *Activation) failed(cause error) error {
	c := a.catalog()
	if c.life.Err() != nil || errors.Is(a.Seat.Err(), scheduler.ErrLeaseOver) {
		return scheduler.ErrClosed // the silo's fault, so another may do better
	}
	err := fmt.Errorf("%w: %w", ErrActivation, cause)
	a.Seat.Discard(err) // whatever the constructor started must not write
	if a.slot.failure.Load() == nil {
		c.Logger.Warn("grain failed to activate", "grain", a.ID(), "error", cause)
	}
	a.slot.noteFailure(err)
	return err
}

var errOutlived = errors.New("OnDeactivate returned while a call that it had let back in was still open")

// closer is the task that ends a drained activation.
type closer Activation

func (cl *closer) Run() {
	a, c := (*Activation)(cl), (*Activation)(cl).catalog()
	var memory map[string][]byte
	defer func() { // deferred, because the user's code may call runtime.Goexit
		if !a.Seat.Vacant() {
			a.Seat.Discard(errOutlived)
		}
		var refusal error
		// A discarded activation may have a successor in its slot by now.
		if a.settleWrites(); a.Seat.Err() == nil {
			refusal = a.depart(memory)
		}
		a.leave(refusal)
		c.ending.Add(-1)
	}()
	a.stopTimers()
	// A discarded activation hears of its end too, so that it can release what
	// it holds, but only while it has the lease and no successor.
	reason := a.reason
	if a.Seat.Err() != nil {
		reason = Failed
	} else if a.Deleted() {
		reason = Deleted // it may have been ending already
	}
	hook, hooked := a.Instance.Object().(deactivator)
	carries := len(a.memories()) > 0 && (reason != Failed && a.slot.departure.Load() != nil || reason == Shutdown && c.Mover.HostedElsewhere(a.slot.table().Name))
	if !hooked && !carries {
		return
	}
	parent := context.Background()
	if stop := c.stop.Load(); stop != nil {
		parent = *stop
	}
	r, err := a.Seat.Hook(parent, &onDeactivate)
	if err != nil {
		return
	}
	err = a.run(r, func(ctx context.Context) (err error) {
		if hooked {
			err = hook.OnDeactivate(ctx, reason)
		}
		if carries && !a.Deleted() {
			memory = a.pack()
		}
		return err
	})
	if err != nil && reason != Failed {
		c.Logger.Warn("OnDeactivate failed", "grain", a.ID(), "error", err)
	}
}
