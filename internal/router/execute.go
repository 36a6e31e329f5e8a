package router

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A status is the first byte of a reply.
type status byte

const (
	// succeeded is followed by the results.
	succeeded status = iota
	// failed is followed by an error.
	failed
	// interrupted is failed through the fault of the silo, so that a repeatable
	// call may do better elsewhere.
	interrupted
	// moved is followed by the grain's silo, or by nothing if that is not known.
	// The call did not run.
	moved
)

// An outcome is how a method ended. Its error is encoded even for a local
// caller, who so gets exactly what a remote one would, and shares no memory.
type outcome struct {
	status  status
	failure []byte
}

func (o *outcome) err(site ident.Site) error {
	if o.status == succeeded {
		return nil
	}
	return fault.Read(o.failure, site)
}

// execute runs the method as r, which has the turn, and ends r. Before the turn
// is released the results, which may be the grain's own state, are encoded into a
// new *reply or, if reply is nil, copied for site.
//
// The outcome is not returned, so that it is known even after runtime.Goexit.
func (m *Method[G, A, R]) execute(r *scheduler.Request, v *visit, via *Router, args A, site ident.Site, reply **buffer.Buffer, o *outcome) (results R) {
	a := catalog.Of(r.Seat())
	var err, undeliverable error
	var ctx context.Context = r
	var span trace.Span
	returned := false
	defer func() {
		if !returned {
			a.Crash(r, recover())
		}
		if err != nil || undeliverable != nil || a.Seat.Err() != nil {
			*o, results = judge(r, err, undeliverable), *new(R)
		}
		if v.observer == nil {
			r.Exit()
		} else {
			v.exit(ctx, r, span, a.ID().Key, o)
		}
	}()

	if v.observer != nil && v.reporter != nil {
		ctx, span = v.reporter.Serve(r, a.ID().Key, v.arrived)
	}
	object := a.Instance.(*instance[G]).object
	if via.Incoming == nil || m.unfiltered {
		results, err = m.invoke(ctx, object, args)
	} else {
		results, err = m.invokeFiltered(ctx, via.Incoming, a.ID().Key, object, args)
	}
	switch {
	case err != nil:
	case reply == nil:
		_, undeliverable = m.results.Detach(&results, site)
	default:
		// Only now, or every open call would hold room for the method's last reply.
		buf := m.replySize.Get()
		buf.Bytes, undeliverable = m.results.Append(append(buf.Bytes, byte(succeeded)), &results)
		*reply = buf
	}
	returned = true
	return results
}

func (m *Method[G, A, R]) invokeFiltered(ctx context.Context, f Filter, key string, object G, args A) (R, error) {
	return m.filter(ctx, f, key, args, func(ctx context.Context) (R, error) { return m.invoke(ctx, object, args) })
}

// judge decides what the caller hears of a request that did not simply succeed.
func judge(r *scheduler.Request, returned, undeliverable error) outcome {
	if returned != nil {
		// From here on it is safe to inspect, whatever its own methods do.
		encoded := fault.Append(nil, returned, true)
		if r.Seat().Err() == nil && r.Err() == nil {
			return outcome{failed, encoded}
		}
		returned = fault.Read(encoded, nil)
	}
	status, cause := failed, returned
	switch discarded := r.Seat().Err(); {
	case discarded != nil:
		if errors.Is(discarded, scheduler.ErrLeaseOver) || errors.Is(discarded, fault.ErrStopped) {
			status = interrupted
		}
		cause = fmt.Errorf("the activation was discarded: %w", discarded)
	case undeliverable != nil:
		cause = fmt.Errorf("the method ran, but its results cannot be delivered: %w", undeliverable)
	case !errors.Is(returned, r.Err()):
		return outcome{failed, fault.Append(nil, returned, true)}
	}
	// That includes a method that gave up with its context's error: its caller
	// may have left a moment earlier, and must hear the same either way.
	return outcome{status, fault.Append(nil, fault.Unknown("granary: %s: %w", r.Name(), cause), false)}
}
