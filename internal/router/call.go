package router

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

var (
	errNoGrain   = errors.New("the reference is zero; get one from the generated Get function, with a silo, a client or a grain")
	errNoContext = errors.New("the context is nil")
)

// Call calls the method on the grain that ref refers to. Results beside an
// error are zero.
func (m *Method[G, A, R]) Call(ctx context.Context, ref ident.Ref, args A) (results R, err error) {
	from, _ := ref.Site.(*Origin)
	switch {
	case from == nil || from.router == nil:
		return results, fault.NotRun("granary: %s: %w", m.fullName, errNoGrain)
	case ctx == nil:
		return results, m.notRun(ref.Key, errNoContext)
	case m.Timeout > 0 || from.router.Outgoing != nil:
		return m.callWrapped(ctx, from, ref.Key, args)
	}
	return m.call(ctx, from, ref.Key, args)
}

// callWrapped applies the method's timeout and the outgoing filters. It is apart
// from Call so that what its closures capture stays off the heap otherwise.
func (m *Method[G, A, R]) callWrapped(ctx context.Context, from *Origin, key string, args A) (R, error) {
	if m.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.Timeout)
		defer cancel()
	}
	if from.router.Outgoing == nil || m.unfiltered {
		return m.call(ctx, from, key, args)
	}
	return m.filter(ctx, from.router.Outgoing, key, args, func(ctx context.Context) (R, error) {
		return m.call(ctx, from, key, args)
	})
}

var errSwallowed = errors.New("granary: a filter returned nil for a call that has no results to give")

func (m *Method[G, A, R]) filter(ctx context.Context, f Filter, key string, args A, next func(context.Context) (R, error)) (R, error) {
	var results, zero R
	succeeded := false
	err := f(ctx, ident.GrainID{Type: m.grainType.Name, Key: key}, m.name, args, func(ctx context.Context) (err error) {
		results, err = next(ctx)
		succeeded = err == nil
		return err
	})
	if err == nil && !succeeded {
		err = errSwallowed // zero results would pass for real ones
	}
	if err != nil {
		return zero, err
	}
	return results, nil
}

func (m *Method[G, A, R]) call(ctx context.Context, from *Origin, key string, args A) (results R, err error) {
	via := from.router
	life := via.life.Load()
	var seat *scheduler.Seat
	if from.activation != nil {
		seat = &from.activation.Seat
	}
	var out scheduler.Outgoing
	if err = out.Begin(ctx, life.Scheduler, seat); err != nil {
		return results, m.notRun(key, err)
	}
	if out.HasTurn() {
		defer func() { // deferred, because the callee may call runtime.Goexit
			if interrupted := out.Resume(); interrupted != nil {
				results, err = *new(R), interrupted
			}
		}()
	}

	var slot *catalog.Slot
	h := life.direct(&m.signature, out.Depth)
	// A hint can send a call past the local pool of workers.
	if h != nil && (h.Workers == 0 || ctx.Value(hintKey{}) == nil) {
		slot = h.table.Find(key)
	}
	if slot == nil {
		var aim aim
		if slot, aim, err = life.place(&out, h, &m.signature, key); err != nil {
			return results, m.notRun(key, err)
		} else if slot == nil {
			return m.send(&out, life, from, key, &args, aim)
		}
	}

	// The type is hosted here, so its methods have their plans.
	var v visit
	if via.observed() {
		v.begin(via, h, &m.signature, out.Now)
	}
	size, refusal := m.args.Detach(&args, &via.origin)
	mode := h.fixedMode(&m.signature)
	if refusal == nil && h.MayInterleave != nil {
		mode, refusal = h.mode(&m.signature, slot.ID().Key, args)
	}
	switch {
	case refusal != nil:
		v.refuse(key, refusal)
	case out.OwnDeadline:
		hop := &hop[G, A, R]{method: m, from: from, key: key, visit: v, args: args}
		if out.Hand(&hop.request, &m.name, mode); !hop.await(ctx, &out, &slot.Gate, size) {
			return results, m.unknown(key, scheduler.Why(ctx))
		}
		if refusal = hop.refusal; refusal == nil {
			return hop.results, hop.outcome.err(from)
		}
	default:
		r := new(scheduler.Request)
		out.Hand(r, &m.name, mode)
		if refusal = slot.Gate.Enter(r, &out, size); refusal == nil {
			var o outcome
			results = m.execute(r, &v, via, args, from, nil, &o)
			return results, o.err(from)
		}
		v.refuse(key, refusal)
	}
	to, moved := redirection(refusal)
	if !moved {
		return results, m.notRun(key, refusal)
	}
	return m.send(&out, life, from, key, &args, life.redirect(slot.ID(), life.self, to))
}

func (s *signature) notRun(key string, cause error) error {
	return fault.NotRun("granary: %s: %w", s.describe(key), cause)
}

func (s *signature) unknown(key string, cause error) error {
	return fault.Unknown("granary: %s: %w", s.describe(key), cause)
}

// redirection reports whether a gate's refusal means that the grain is to be
// found elsewhere, and where if that is known.
func redirection(cause error) (to ident.SiloID, moved bool) {
	if m, ok := cause.(catalog.Moved); ok { //nolint:errorlint // wrapped, it is about some other grain
		return m.To, true
	}
	return to, cause == scheduler.ErrClosed //nolint:errorlint // as above
}
