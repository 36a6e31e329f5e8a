package faults

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary"
)

// A Counter is a durable number that each change adds one to.
//
//granary:grain
type Counter interface {
	Change(ctx context.Context, id int, detour Detour) (int, error)
	//granary:readonly
	Read(ctx context.Context, detour Detour) (int, error)
	// Ledger returns the IDs of the changes that the store holds.
	//
	//granary:readonly
	Ledger(ctx context.Context) ([]int, error)
}

// A Register is a durable number that each change sets to its ID.
//
//granary:grain
type Register interface{ Counter }

// A Detour is what a call does besides its work.
type Detour struct {
	// Sleep and Visit, the key of a counter to read, make the call give up its turn.
	Sleep               time.Duration
	Visit               string
	Migrate, Deactivate bool
}

// ErrDetour is the one error that is a cell's own, and so need not have an outcome.
var ErrDetour = errors.New("the detour failed")

type record struct {
	N      int
	Ledger []int
	Stamp  string
}

// A cell is either type of grain. It tells the witness of each turn.
type cell struct {
	*granary.Grain
	witness *witness
	name    string
	life    int
	next    func(n, id int) int
	record  *granary.State[record]
	// turn is the number of the grain's latest turn.
	turn *granary.Memory[int]
}

func count(n, _ int) int    { return n + 1 }
func replace(_, id int) int { return id }

func (w *witness) newCell(g *granary.Grain, next func(n, id int) int, remembers bool) *cell {
	c := &cell{Grain: g, witness: w, name: g.ID().Type + g.ID().Key, next: next, record: granary.NewState[record](g, "record")}
	c.turn = new(granary.Memory[int])
	if remembers {
		c.turn = granary.NewMemory[int](g, "turn")
	}
	w.constructed(c)
	return c
}

func (c *cell) OnActivate(context.Context) error {
	c.witness.loaded(c)
	c.takeTurn("OnActivate")
	c.Every(time.Second, func(context.Context) error {
		c.takeTurn("a tick")
		return nil
	})
	return nil
}

func (c *cell) OnDeactivate(ctx context.Context, _ granary.Reason) error {
	c.takeTurn("OnDeactivate")
	return c.take(ctx, Detour{Sleep: time.Duration(c.life%3) * 20 * time.Millisecond})
}

func (c *cell) takeTurn(what string) { c.turn.Value = c.witness.turn(c, what) }

func (c *cell) Change(ctx context.Context, id int, detour Detour) (int, error) {
	c.takeTurn("Change")
	c.witness.ran(id)
	if err := c.take(ctx, detour); err != nil {
		return 0, err
	}
	r := &c.record.Value
	*r = record{N: c.next(r.N, id), Ledger: append(r.Ledger, id), Stamp: stamp(c, id)}
	if err := c.record.Write(ctx); err != nil {
		return 0, err
	}
	c.takeTurn("what follows a write")
	return r.N, nil
}

func (c *cell) Read(ctx context.Context, detour Detour) (int, error) {
	c.takeTurn("Read")
	err := c.take(ctx, detour)
	return c.record.Value.N, err
}

func (c *cell) Ledger(context.Context) ([]int, error) { return c.record.Value.Ledger, nil }

func (c *cell) take(ctx context.Context, d Detour) error {
	if d.Sleep > 0 {
		if granary.Sleep(ctx, d.Sleep) != nil {
			return ErrDetour
		}
		c.takeTurn("what follows a sleep")
	}
	if d.Visit != "" {
		if _, err := GetCounter(c.Grain, d.Visit).Read(ctx, Detour{}); err != nil {
			return ErrDetour
		}
		c.takeTurn("what follows a call")
	}
	if d.Migrate && c.Migrate(ctx, granary.SiloID{}) != nil {
		return ErrDetour
	}
	if d.Deactivate {
		c.Deactivate()
	}
	return nil
}
