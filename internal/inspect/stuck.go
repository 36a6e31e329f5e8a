package inspect

import (
	"context"
	"time"

	"github.com/granary/granary/internal/catalog"
)

// A StuckQuery asks for the requests that are overdue or have been open for a time.
type StuckQuery struct {
	OlderThan time.Duration
	Stacks    bool
}

// Stuck is its answer.
type Stuck struct {
	// Requests are the oldest, and Total counts them all.
	Requests  []Request
	Total     int
	Deadlocks []Deadlock
}

func (s *Service) stuck(ctx context.Context, q StuckQuery) (Stuck, error) {
	slots, err := s.busy.since(ctx, s.tables, q.OlderThan)
	if err != nil {
		return Stuck{}, err
	}
	answer := Stuck{Deadlocks: s.Deadlocks.recent()}
	for _, slot := range slots {
		g := s.describe(slot)
		if g == nil {
			continue
		}
		for _, r := range g.Requests {
			if r.Age >= q.OlderThan || r.Overdue {
				answer.Total++
				answer.Requests = append(answer.Requests, r)
			}
		}
		if len(answer.Requests) > 2*RequestsShown {
			answer.Requests = oldest(answer.Requests)
		}
	}
	if answer.Requests = oldest(answer.Requests); q.Stacks {
		s.addStacks(answer.Requests)
	}
	return answer, nil
}

// busyGrains shares one walk of the tables among pollers. A request that has been
// open for some time was open during every walk that began within that time.
type busyGrains struct {
	turn   turn
	walked time.Time
	// rest keeps the walks of a large silo to a small share of one core.
	rest  time.Duration
	slots []*catalog.Slot
}

// since returns the grains that may have had a request open for the given time.
func (b *busyGrains) since(ctx context.Context, tables []*catalog.Table, age time.Duration) ([]*catalog.Slot, error) {
	const restPerSlot = 3 * time.Microsecond
	if err := b.turn.take(ctx); err != nil {
		return nil, err
	}
	defer b.turn.release()
	began := time.Now()
	if began.Sub(b.walked) < max(age, b.rest) {
		return b.slots, nil
	}
	var busy []*catalog.Slot
	var rest time.Duration
	for _, t := range tables {
		for slot := range t.Slots(ctx) {
			if rest += restPerSlot; slot.Gate.Busy() {
				busy = append(busy, slot)
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b.walked, b.rest, b.slots = began, rest, busy
	return busy, nil
}
