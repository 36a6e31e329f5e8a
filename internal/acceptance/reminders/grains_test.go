package reminders

import (
	"context"

	"github.com/granary/granary"
)

//granary:grain
type Alarm interface {
	// Do runs one of the world's scripts.
	Do(ctx context.Context, script int) error
}

// Other is a second type, which some silos lack.
//
//granary:grain key=granary.Compound[int64]
type Other interface {
	Do(ctx context.Context, script int) error
}

// deaf is an implementation with no OnReminder.
type deaf struct {
	*granary.Grain
	world *world
	count *granary.State[int]
}

func (d *deaf) Do(ctx context.Context, script int) error { return d.world.script(script)(ctx, d) }

type alarm struct{ *deaf }

func (a alarm) OnActivate(ctx context.Context) error {
	if a.world.onActivate == nil {
		return nil
	}
	return a.world.onActivate(ctx, a.deaf)
}

func (a alarm) OnReminder(ctx context.Context, t granary.Tick) error {
	a.world.note(tick{t, a.ID().Key, a.Now(), a.Silo()})
	if a.world.onTick == nil {
		return nil
	}
	return a.world.onTick(ctx, a.deaf, t)
}

type misspelt struct{ *deaf }

func (misspelt) OnReminder(context.Context, string) error { return nil }
