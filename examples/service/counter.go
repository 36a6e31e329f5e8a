package main

import (
	"context"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// A Counter is a durable number, keyed by its name.
//
//granary:grain
type Counter interface {
	// Increment returns the new count once it is stored.
	Increment(ctx context.Context) (int64, error)
}

type counter struct{ count *granary.State[int64] }

// NewCounter runs on a counter's first call.
func NewCounter(g *granary.Grain, _ string) Counter {
	return &counter{granary.NewState[int64](g, "count")}
}

func (c *counter) Increment(ctx context.Context) (int64, error) {
	c.count.Value++
	return c.count.Value, c.count.Write(ctx)
}
