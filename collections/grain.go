package collections

import (
	"cmp"
	"context"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ordered"
	"github.com/granary/granary/internal/router"
)

const (
	// sweepPause leaves the store to others between two steps of a sweep.
	sweepPause = 10 * time.Millisecond
	// sweepReminder wakes a list whose silo ended in mid-sweep, and that nobody calls.
	sweepReminder = "sweep"
)

// list keeps one directory or collection, whose name is its key.
//
//granary:grain name=granary:List
type list interface {
	// Change returns a refusal encoded, as a result: the error of a method could not
	// say that nothing happened.
	Change(ctx context.Context, change ordered.Change) (result ordered.Result, refusal []byte, err error)
	//granary:readonly
	Len(ctx context.Context, holds string) (int64, error)
	//granary:readonly
	Contains(ctx context.Context, holds, key string) (bool, error)
	//granary:readonly
	Page(ctx context.Context, holds string, span ordered.Span) (ordered.Page, error)
}

type listGrain struct {
	*ordered.List
	grain   *granary.Grain
	name    string
	sweeper *granary.Timer // nil unless a sweep is under way
	// clearing counts the calls of Clear that rely on the reminder, and have yet to commit.
	clearing int
}

func newList(g *granary.Grain, name string) list { return &listGrain{grain: g, name: name} }

func (l *listGrain) OnActivate(ctx context.Context) (err error) {
	if l.List, err = ordered.Open(ctx, router.OriginOf(l.grain).Activation(), l.name); err == nil {
		l.startSweep()
	}
	return err
}

func (l *listGrain) Change(ctx context.Context, change ordered.Change) (ordered.Result, []byte, error) {
	if change.Verb == ordered.Clear {
		l.clearing++
		defer func() { l.clearing-- }()
		if err := l.grain.SetReminder(ctx, sweepReminder, granary.Schedule{Every: time.Minute}); err != nil {
			return ordered.Result{}, nil, err
		}
	}
	result, refusal, err := l.List.Change(ctx, change)
	if refusal != nil {
		return result, fault.Append(nil, refusal, true), err
	}
	l.startSweep()
	return result, nil, err
}

func (l *listGrain) Len(_ context.Context, holds string) (int64, error) { return l.List.Len(holds) }

func (l *listGrain) startSweep() {
	if l.sweeper != nil || !l.Sweeping() {
		return
	}
	l.sweeper = l.grain.Every(sweepPause, func(ctx context.Context) error {
		err := l.Sweep(ctx)
		if !l.Sweeping() {
			l.sweeper.Stop()
			l.sweeper = nil
		}
		return cmp.Or(err, l.forgetSweep(ctx))
	}, granary.KeepAlive())
}

// OnReminder leaves the sweep itself to OnActivate.
func (l *listGrain) OnReminder(ctx context.Context, _ granary.Tick) error { return l.forgetSweep(ctx) }

// forgetSweep cancels the reminder once nothing is left to sweep.
func (l *listGrain) forgetSweep(ctx context.Context) error {
	if l.Sweeping() || l.clearing > 0 {
		return nil
	}
	return l.grain.CancelReminder(ctx, sweepReminder)
}
