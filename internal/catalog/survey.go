package catalog

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/scheduler"
)

// Activations returns how many activations the type has.
func (t *Table) Activations() int { return int(t.seated.Load()) }

// Slots yields the type's slots at a pace that leaves room for calls, until ctx ends.
// It holds no lock while it yields.
func (t *Table) Slots(ctx context.Context) iter.Seq[*Slot] {
	return func(yield func(*Slot) bool) {
		var pace pacer
		for _, s := range t.slots.AllRelaxed() {
			if pace.step(); pace.cost == 0 && ctx.Err() != nil || !yield(s) {
				return
			}
		}
	}
}

// Page returns, in order, the active grains with the lowest keys from the given one
// on. It walks the whole table, since keeping that sorted would tax every
// activation, but holds at most twice limit slots.
func (t *Table) Page(ctx context.Context, from string, limit int) ([]*Slot, error) {
	var page []*Slot
	var seats []*scheduler.Seat
	full := false
	trim := func() {
		slices.SortFunc(page, func(a, b *Slot) int { return strings.Compare(a.key, b.key) })
		page = slices.CompactFunc(page, func(a, b *Slot) bool { return a.key == b.key }) // a walk may meet a key twice
		page, full = page[:min(len(page), limit)], len(page) >= limit
	}
	for s := range t.Slots(ctx) {
		if s.key < from || full && s.key >= page[limit-1].key || !s.livesHere() {
			continue
		}
		if seats = s.Gate.AppendSeats(seats[:0]); len(seats) == 0 {
			continue
		}
		if page = append(page, s); len(page) == 2*limit {
			trim()
		}
	}
	trim()
	return page, ctx.Err()
}

// Activations returns those of a grain that lives on this silo. A slot that is still
// finding out where its grain lives has none.
func (s *Slot) Activations() (list []*Activation) {
	if !s.livesHere() {
		return nil
	}
	for _, seat := range s.Gate.AppendSeats(nil) {
		list = append(list, Of(seat))
	}
	return list
}

func (s *Slot) livesHere() bool { return s.table().Workers > 0 || s.registered.Load() }

// Registered reports whether the slot is entitled to run its grain.
func (s *Slot) Registered() bool { return s.registered.Load() }

// Registration returns a number that changes whenever the slot registers anew.
func (s *Slot) Registration() uint64 { return s.claim.Held() }

// HasEntry reports whether the directory has reason to name this silo for the grain.
func (s *Slot) HasEntry() bool { return s.registered.Load() || s.bequeathed.Load() }

// Phase says where the activation is in its life.
func (a *Activation) Phase() string {
	switch {
	case a.Seat.Ending():
		return "deactivating"
	case a.stage.Load() < active:
		return "activating"
	}
	return "active"
}

// Retire ends the activation once its open requests have ended. Unlike
// [Activation.Deactivate] it does nothing to one that is still activating.
func (a *Activation) Retire() { a.drain(Requested) }

// Idle returns how long the activation has gone unused.
func (a *Activation) Idle(now scheduler.Instant) time.Duration {
	if since, idle := a.Seat.IdleSince(); idle {
		return max(time.Duration(now-since), 0)
	}
	return 0
}
