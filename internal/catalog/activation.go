package catalog

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// An Activation is one life of a grain's object.
type Activation struct {
	// Seat comes first, so that [Of] needs no pointer back.
	Seat scheduler.Seat
	// Instance is set by the time that the seat admits a call.
	Instance Instance
	slot     *Slot
	extras   atomic.Pointer[extras]
	stage    atomic.Int32
	// reason is set under the gate's lock when the seat begins to drain.
	reason Reason
	// late marks an activation that began after its silo began to stop.
	late bool
}

// The stages of an activation.
const (
	constructing int32 = iota
	activating
	// withdrawn is activating, after the grain asked to deactivate.
	withdrawn
	active
	deactivating
)

// extras is what only some activations need.
type extras struct {
	// states are declared by the constructor, and then loaded.
	states   []State
	loaded   atomic.Bool
	memories []Memory
	// writing counts the writes in progress.
	writing   atomic.Int32
	keepUntil atomic.Int64
	// ticking names the reminders whose ticks are open. It belongs to the turn.
	ticking map[string]bool

	mu     sync.Mutex
	timers map[*Timer]struct{}
	over   bool
}

func (a *Activation) needExtras() *extras {
	if a.extras.Load() == nil {
		a.extras.CompareAndSwap(nil, new(extras))
	}
	return a.extras.Load()
}

// Of returns the activation in a seat.
func Of(seat *scheduler.Seat) *Activation { return (*Activation)(unsafe.Pointer(seat)) }

// ID returns the grain's identity.
func (a *Activation) ID() ident.GrainID { return a.slot.ID() }

// Silo returns the silo that the activation is on.
func (a *Activation) Silo() ident.SiloID { return a.catalog().Self }

// Now reads the grains' clock.
func (a *Activation) Now() time.Time { return a.catalog().Now() }

func (a *Activation) catalog() *Catalog { return a.slot.table().catalog }

// Deactivate ends the activation once its open requests have ended.
func (a *Activation) Deactivate() {
	if !a.stage.CompareAndSwap(constructing, withdrawn) && !a.stage.CompareAndSwap(activating, withdrawn) {
		a.drain(Requested)
	}
}

func (a *Activation) drain(reason Reason) bool {
	return a.Seat.Drain(func() { a.reason = reason })
}

// DelayDeactivation keeps the activation for at least d from now, however idle.
// It replaces any earlier delay.
func (a *Activation) DelayDeactivation(d time.Duration) {
	a.needExtras().keepUntil.Store(int64(a.catalog().Scheduler.Now().Add(d)))
}

func (a *Activation) keepUntil() scheduler.Instant {
	if x := a.extras.Load(); x != nil {
		return scheduler.Instant(x.keepUntil.Load())
	}
	return 0
}

// Crash discards the activation because r's code panicked with the recovered
// value, or called runtime.Goexit if that is nil. It is called while unwinding.
func (a *Activation) Crash(r *scheduler.Request, recovered any) {
	if recovered == nil {
		recovered = "runtime.Goexit"
	}
	cause := fmt.Errorf("%w in %s: %v", fault.ErrPanic, r.Name(), recovered)
	a.catalog().Logger.Error("grain panicked", "error", cause, "stack", string(debug.Stack()))
	a.Discard(cause)
}

// unwindGrace is how long a discarded activation's open requests may hold up
// its successor.
const unwindGrace = 2 * time.Second

// Discard ends the activation because its memory can no longer be trusted.
func (a *Activation) Discard(cause error) {
	if a.Seat.Discard(cause) {
		time.AfterFunc(unwindGrace, func() {
			if a.stage.Load() == active {
				a.leave(nil)
			}
		})
	}
}

// abandon discards the activation and makes way for its successor, without
// waiting for requests that may never end.
func (a *Activation) abandon(cause error) {
	a.Seat.Discard(cause)
	a.leave(nil)
}

// leave gives up the seat once none of the activation's writes can still land.
func (a *Activation) leave(refusal error) {
	a.stopTimers()
	a.settleWrites()
	a.Seat.Leave(refusal, func() {
		a.slot.table().seated.Add(-1)
		a.catalog().ended.Add(1)
	})
}

// run runs fn as the request r, which has the turn, and ends r. A panic or a
// discard overrides fn's result.
func (a *Activation) run(r *scheduler.Request, fn func(context.Context) error) (err error) {
	returned := false
	defer func() {
		if !returned {
			a.Crash(r, recover())
		}
		if cause := a.Seat.Err(); cause != nil && !errors.Is(err, cause) {
			err = cause
		}
		r.Exit()
	}()
	err = fn(r)
	returned = true
	return err
}
