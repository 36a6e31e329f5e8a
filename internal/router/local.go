package router

import (
	"context"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// find returns the grain's slot if the call can be made as a function call, and
// otherwise where to send it first. It never waits.
func (l *Life) find(out *scheduler.Outgoing, s *signature, key string) (h *hosted, slot *catalog.Slot, a aim, err error) {
	if i := s.grainType.index; i < len(l.hosted) && !s.OneWay && (out.Depth > 0 || !l.draining.Load()) {
		h = l.hosted[i]
	}
	if h != nil && (h.Workers == 0 || out.Context.Value(hintKey{}) == nil) {
		if slot = h.table.Find(key); slot != nil {
			return h, slot, a, nil
		}
	}
	if len(key) > ident.MaxKeyBytes {
		if err = s.grainType.Key.Check(key); err != nil {
			return nil, nil, a, err
		}
	}
	if a = l.aim(out.Context, s, key, out.Depth, false); h != nil && a.silo == l.self {
		slot = h.table.Ensure(key) // registering doubles as the look-up
	}
	return h, slot, a, nil
}

// enter copies the arguments, gives up the caller's turn and waits for the grain's.
func (m *Method[G, A, R]) enter(out *scheduler.Outgoing, h *hosted, slot *catalog.Slot, via *Router, args *A, now time.Time) (*scheduler.Request, error) {
	size, err := m.args.Detach(args, &via.origin)
	mode := h.fixedMode(&m.signature)
	if err == nil && h.MayInterleave != nil {
		mode, err = h.mode(&m.signature, slot.ID().Key, *args)
	}
	if err != nil {
		return nil, err
	}
	r := new(scheduler.Request)
	r.Init(out.Context, &m.name, mode, out.Deadline, out.Depth)
	if out.OwnDeadline {
		r.CallerLeaves()
	}
	out.Yield()
	return r, slot.Gate.Enter(r, now, size)
}

// A hop is a call that runs on a pooled goroutine, so that its caller can leave
// at its own deadline whatever the callee does.
type hop[G, A, R any] struct {
	method  *Method[G, A, R]
	request *scheduler.Request
	from    *Origin
	args    A
	results R
	outcome outcome
	refusal error
	done    chan struct{}
}

func (m *Method[G, A, R]) hop(ctx context.Context, r *scheduler.Request, from *Origin, key string, args A) (results R, err error) {
	h := &hop[G, A, R]{method: m, request: r, from: from, args: args, done: make(chan struct{})}
	r.HandOver()
	from.router.Pool.Go(h)
	select {
	case <-h.done:
	case <-ctx.Done():
		return results, m.unknown(key, scheduler.Why(ctx))
	}
	if h.refusal != nil {
		return results, m.notRun(key, h.refusal)
	}
	return h.results, h.outcome.err(from)
}

func (h *hop[G, A, R]) Run() {
	defer close(h.done)
	if h.refusal = h.request.Start(); h.refusal == nil {
		h.results = h.method.execute(h.request, h.from.router, h.args, h.from, nil, &h.outcome)
	}
}
