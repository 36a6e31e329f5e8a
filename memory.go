package granary

import (
	"context"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/router"
)

// Memory is a value that a grain takes along when it moves to another silo: by
// [Grain.Migrate], rebalancing, an upgrade, or because its silo drains or stops.
//
// It is never stored. A crash or any other deactivation loses it, as does a move
// that fails, which is logged. It never arrives stale.
type Memory[T any] struct {
	// Value is set before OnActivate if the grain has just moved. Otherwise it is
	// zero or whatever the constructor put there.
	Value T

	carried bool
}

// NewMemory declares a memory of the grain. Call it in the grain's constructor.
// The name is unique among the grain's memories, which together may take 15 MiB.
func NewMemory[T any](g *Grain, name string) *Memory[T] {
	plan, err := codec.For[T]()
	if err != nil {
		panic("granary: NewMemory: " + err.Error())
	}
	m := new(Memory[T])
	g.activation().Carry(catalog.Memory{
		Name: name,
		Pack: func() ([]byte, error) { return plan.Append(nil, &m.Value) },
		Unpack: func(packed []byte) error {
			var value T
			err := plan.Decode(packed, &value, router.OriginOf(g))
			if err == nil {
				m.Value, m.carried = value, true
			}
			return err
		},
	})
	return m
}

// Carried reports whether Value came from the grain's activation on another silo.
func (m *Memory[T]) Carried() bool { return m.carried }

// Migrate moves the grain to another silo once its open requests have ended, with
// its [Memory] and its waiting calls. The zero ID leaves the choice of silo to the
// type's placement. Both hooks run, and timers end, as for any deactivation.
//
// It fails, and changes nothing, if no such silo can host the grain.
func (g *Grain) Migrate(ctx context.Context, to SiloID) error {
	if err := g.activation().Migrate(ctx, to); err != nil {
		return fault.NotRun("granary: migrate %v: %w", g.ID(), err)
	}
	return nil
}
