package granary

import (
	"context"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/router"
)

// A Grain is an activation's handle on the runtime, given to its constructor. It
// is also the [Caller] for the references that the grain makes.
//
// The object that the constructor returns may have three optional methods:
//
//	OnActivate(ctx context.Context) error
//	OnDeactivate(ctx context.Context, reason granary.Reason) error
//	OnReminder(ctx context.Context, tick granary.Tick) error
//
// OnActivate runs after the state is loaded and before the first call; its error
// fails the calls that wait. OnDeactivate runs after the last call and before any
// successor starts; its error is logged. It does not run after a crash, so it is
// no place for a write that must not be lost. OnReminder takes the ticks of
// [Grain.SetReminder].
type Grain struct{ anchor }

func (g *Grain) activation() *catalog.Activation { return router.OriginOf(g).Activation() }

// ID returns the grain's identity.
func (g *Grain) ID() GrainID { return g.activation().ID() }

// Silo returns the silo that this activation lives on.
func (g *Grain) Silo() SiloID { return g.activation().Silo() }

// Now returns the time. Unlike time.Now, it follows Advance in a test cluster.
func (g *Grain) Now() time.Time { return g.activation().Now() }

// Deactivate ends the activation once its open requests have ended. Calls that
// wait, and later ones, get a fresh activation.
func (g *Grain) Deactivate() { g.activation().Deactivate() }

// DelayDeactivation keeps the activation for at least d from now, however idle it
// is. It replaces any earlier delay, so zero cancels one. It does not hold off
// [Grain.Deactivate] or a stop, and when memory is short it only makes the grain
// the last to go.
func (g *Grain) DelayDeactivation(d time.Duration) { g.activation().DelayDeactivation(d) }

// A Reason tells OnDeactivate why the activation is ending. It is one of the
// constants from [ReasonIdle] on, and its String method gives it in a word or two.
type Reason = catalog.Reason

const (
	// ReasonIdle means that no call came for the type's [IdleTimeout].
	ReasonIdle = catalog.Idle
	// ReasonRequested means that the grain called [Grain.Deactivate].
	ReasonRequested = catalog.Requested
	// ReasonLowMemory means that the silo shed its coldest grains.
	ReasonLowMemory = catalog.LowMemory
	// ReasonShutdown means that the silo is draining or stopping.
	ReasonShutdown = catalog.Shutdown
	// ReasonMigrating means that the grain is moving to another silo.
	ReasonMigrating = catalog.Migrating
	// ReasonDeleted means that the grain was deleted. The hook's writes are refused.
	ReasonDeleted = catalog.Deleted
	// ReasonFailed means that the activation was discarded after a panic or a
	// failed write. The hook can release resources, but its writes and calls fail.
	ReasonFailed = catalog.Failed
)

// After runs fn once after d, as a request of this activation. An error is logged.
func (g *Grain) After(d time.Duration, fn func(context.Context) error, options ...TimerOption) *Timer {
	return g.newTimer(d, false, fn, options)
}

// Every runs fn after d, and again d after each run has ended, so ticks neither
// overlap nor pile up. An error is logged and does not stop the timer.
func (g *Grain) Every(d time.Duration, fn func(context.Context) error, options ...TimerOption) *Timer {
	return g.newTimer(d, true, fn, options)
}

func (g *Grain) newTimer(d time.Duration, repeats bool, fn func(context.Context) error, options []TimerOption) *Timer {
	if fn == nil {
		panic("granary: a timer's function is nil")
	}
	var flags catalog.TimerOptions
	for _, option := range options {
		flags |= option.flag
	}
	return &Timer{g.activation().NewTimer(d, repeats, flags, fn)}
}

// A Timer runs a function of a grain. It ends with its activation, and without
// [KeepAlive] does not keep that from going idle.
type Timer struct{ timer *catalog.Timer }

// Stop keeps any tick that has not begun from running, even one that is due.
func (t *Timer) Stop() { t.timer.Stop() }

// Reset starts the timer afresh with a new delay or period, even if it has fired
// or was stopped. During a tick, the time counts from the tick's end.
func (t *Timer) Reset(d time.Duration) { t.timer.Reset(d) }

// A TimerOption changes how a [Timer] runs.
type TimerOption struct{ flag catalog.TimerOptions }

// Interleave lets a timer's ticks run while other requests are open.
func Interleave() TimerOption { return TimerOption{catalog.Interleave} }

// KeepAlive makes each of a timer's ticks count as use of the activation.
func KeepAlive() TimerOption { return TimerOption{catalog.KeepAlive} }
