package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// RequestsShown bounds the open requests in one answer.
const RequestsShown = 50

// A Grain is one that is active on the silo.
type Grain struct {
	ID                       ident.GrainID
	Phase                    string
	Activations, Queue, Open int
	Idle                     time.Duration
	// Requests are the oldest that are open, oldest first. A page leaves them out.
	Requests []Request
}

// A Request is one that is open.
type Request struct {
	Grain            ident.GrainID
	Queue            int
	Method           string
	Age              time.Duration
	Overdue, Running bool
	Stack            string
	Goroutine        int64
}

// describe returns nil if the slot's grain is not active.
func (s *Service) describe(slot *catalog.Slot) *Grain {
	list, now := slot.Activations(), s.Catalog.Scheduler.Now()
	if len(list) == 0 {
		return nil
	}
	g := &Grain{ID: slot.ID(), Phase: list[0].Phase(), Activations: len(list), Queue: slot.Gate.Waiting(), Idle: list[0].Idle(now)}
	for _, a := range list {
		g.Idle = min(g.Idle, a.Idle(now))
		for _, r := range slices.Backward(a.Seat.Open(now, 0, false)) {
			g.Requests = append(g.Requests, g.request(r))
		}
	}
	g.Open = len(g.Requests)
	return g
}

func (g *Grain) request(r scheduler.OpenRequest) Request {
	return Request{
		Grain: g.ID, Queue: g.Queue, Method: r.Method, Age: max(r.Age, r.Overdue),
		Overdue: r.Overdue > 0, Running: r.Running, Goroutine: r.Goroutine,
	}
}

// oldest sorts requests, oldest first, and keeps as many as are shown.
func oldest(requests []Request) []Request {
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(b.Age, a.Age) })
	return requests[:min(len(requests), RequestsShown)]
}

// addStacks leaves out those of requests that began after the silo's last dump, in
// which their goroutines were doing something else.
func (s *Service) addStacks(requests []Request) {
	if len(requests) == 0 {
		return
	}
	stacks, age := s.Catalog.Scheduler.SharedStacks()
	for i, r := range requests {
		if age == 0 || r.Age > age+scheduler.SweepEvery {
			requests[i].Stack = clip(stacks.Of(r.Goroutine))
		}
	}
}

// find returns the grain's slot, or nil.
func (s *Service) find(id ident.GrainID) (*catalog.Slot, error) {
	kind, hosted := s.Keys[id.Type]
	if !hosted {
		return nil, invalid("silo %v does not host %s", s.Catalog.Self, ident.Printable(id.Type))
	}
	if err := kind.Check(id.Key); err != nil {
		return nil, invalid("%s: %v", id.Type, err)
	}
	return s.Catalog.Table(id.Type).Find(id.Key), nil
}

// A GrainQuery asks about one grain, which it never activates.
type GrainQuery struct {
	ID     ident.GrainID
	Stacks bool
}

func (s *Service) grain(_ context.Context, q GrainQuery) (*Grain, error) {
	slot, err := s.find(q.ID)
	if slot == nil {
		return nil, err
	}
	g := s.describe(slot)
	if g != nil {
		if g.Requests = oldest(g.Requests); q.Stacks {
			s.addStacks(g.Requests)
		}
	}
	return g, nil
}

// A PageQuery asks for active grains in order of type and key.
type PageQuery struct {
	// Type is optional.
	Type string
	// From is the first that is wanted.
	From  ident.GrainID
	Limit int
}

// page returns fewer than the limit only if there are no more.
func (s *Service) page(ctx context.Context, q PageQuery) (page []Grain, _ error) {
	if q.Limit < 1 || q.Limit > cursor.MaxLimit+1 { // one more shows that there is a next page
		return nil, invalid("a page cannot hold %d grains", q.Limit)
	}
	for _, t := range s.tables {
		if q.Type != "" && t.Name != q.Type || t.Name < q.From.Type {
			continue
		}
		from := ""
		if t.Name == q.From.Type {
			from = q.From.Key
		}
		for more := true; more && len(page) < q.Limit; {
			wanted := q.Limit + 16 // some will have ended by the time that they are described
			slots, err := t.Page(ctx, from, wanted)
			if err != nil {
				return nil, err
			}
			for _, slot := range slots {
				if g := s.describe(slot); g != nil && len(page) < q.Limit {
					g.Requests = nil
					page = append(page, *g)
				}
				from = slot.ID().Key + "\x00"
			}
			more = len(slots) == wanted
		}
	}
	return page, nil
}
