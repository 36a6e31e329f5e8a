package main

import (
	"context"
	"sync"
	"time"
)

var floor = &contender{
	name: "floor",
	note: "Only the unavoidable steps: a lookup, a lock, a clock read and a call context; " +
		"between processes, fixed frames over bare TCP. It is a reference, and can be beaten.",
	runs: func(r *row) bool {
		return !r.fresh && !r.pool && (r.method == count || r.method == echo && r.hosts == otherProcess)
	},
	start: startFloor,
}

// A bareGrain has what any grain needs: turns, and a record of its last use.
type bareGrain struct {
	turn sync.Mutex
	used time.Time
	counter
}

// A callContext stands for the context that tells a method which grain it is in.
type callContext struct {
	context.Context
	grain *bareGrain
}

// bareMethod is a variable so that its context escapes, as it does into any
// method that is called through an interface.
var bareMethod = func(ctx *callContext) int64 { return ctx.grain.count() }

func (g *bareGrain) call(ctx context.Context) int64 {
	g.turn.Lock()
	g.used = time.Now()
	n := bareMethod(&callContext{ctx, g})
	g.turn.Unlock()
	return n
}

type bareGrains struct{ byKey sync.Map }

func newBareGrains(keys []string) *bareGrains {
	grains := new(bareGrains)
	for _, key := range keys {
		g := new(bareGrain)
		g.enlist()
		grains.byKey.Store(key, g)
	}
	return grains
}

func (b *bareGrains) get(key string) *bareGrain {
	g, _ := b.byKey.Load(key)
	return g.(*bareGrain)
}

func startFloor(s setup) (*node, error) {
	if s.serving {
		return serveFloor(s)
	}
	if s.hosts == otherProcess {
		return dialFloor(s), nil
	}
	grains := newBareGrains(s.keys())
	if s.deadline && s.callers == 1 {
		return &node{call: handOff(grains.get(key(0)))}, nil
	}
	return &node{call: func(ctx context.Context, _ *caller, key string) (reply, error) {
		return reply{number: grains.get(key).call(ctx)}, nil
	}}, nil
}

// handOff runs one caller's calls on another goroutine, which is what it takes
// for the caller to leave at its deadline.
func handOff(g *bareGrain) callFunc {
	calls, results := make(chan context.Context, 1), make(chan int64, 1)
	go func() {
		for {
			results <- g.call(<-calls)
		}
	}()
	return func(ctx context.Context, _ *caller, _ string) (reply, error) {
		calls <- ctx
		select {
		case n := <-results:
			return reply{number: n}, nil
		case <-ctx.Done():
			return reply{}, ctx.Err()
		}
	}
}
