package main

import (
	"context"

	"github.com/granary/granary"
)

// A relay is a grain that calls others. It lives in the callers' process.
//
//granary:grain
type relay interface {
	// Pass has the service with this key count, by way of a second relay.
	Pass(ctx context.Context, key string) (int64, error)
	// FanOut has many services count, and returns how many did.
	FanOut(ctx context.Context) (int64, error)
}

// secondRelay ends the key of the middle grain of a chain.
const secondRelay = ">"

// relayed reports whether this process hosts relays.
func (s setup) relayed() bool { return !s.serving && (s.method == chain || s.method == fanOut) }

func (r *row) fanKeys() []string { return (&row{grains: r.fan, varied: true, seed: r.seed}).keys() }

type relayGrain struct {
	grain *granary.Grain
	key   string
	fan   []string
}

func relayTo(fan []string) func(*granary.Grain, string) relay {
	return func(g *granary.Grain, key string) relay { return &relayGrain{g, key, fan} }
}

func (r *relayGrain) Pass(ctx context.Context, key string) (int64, error) {
	if key == r.key {
		return getRelay(r.grain, key+secondRelay).Pass(ctx, key)
	}
	return getService(r.grain, key).Count(ctx)
}

func (r *relayGrain) FanOut(ctx context.Context) (answered int64, err error) {
	calls := make([]func(context.Context) error, len(r.fan))
	for i, key := range r.fan {
		calls[i] = func(ctx context.Context) error {
			n, err := getService(r.grain, key).Count(ctx)
			answered += min(n, 1)
			return err
		}
	}
	err = granary.All(ctx, calls...)
	return answered, err
}
