package catalog

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/scheduler"
)

// These run a step of an activation's life, and report it if there is telemetry.

func (a *Activation) reportActivate(r *scheduler.Request, memory map[string][]byte) error {
	t := a.catalog().Telemetry
	if t == nil {
		return a.activate(r, memory)
	}
	cause := trace.SpanContextFromContext(r.FirstInLine())
	return t.Activate(r, cause, a.ID(), func(ctx context.Context) error { return a.activate(ctx, memory) })
}

func (a *Activation) reportLoad(ctx context.Context, names []string) ([]persist.Record, error) {
	c := a.catalog()
	if c.Telemetry == nil {
		return c.Journal.Load(ctx, a.ID(), names...)
	}
	var records []persist.Record
	err := c.Telemetry.State(ctx, a.ID(), "", "load", func(ctx context.Context) (err error) {
		records, err = c.Journal.Load(ctx, a.ID(), names...)
		return err
	})
	return records, err
}

func (a *Activation) reportTick(ctx context.Context, hook reminded, tick reminder.Tick) error {
	c := a.catalog()
	if c.Telemetry == nil {
		return hook.OnReminder(ctx, tick)
	}
	return c.Telemetry.Remind(ctx, a.ID(), tick.Name, c.Now().Sub(tick.Due), tick.Missed, func(ctx context.Context) error {
		return hook.OnReminder(ctx, tick)
	})
}
