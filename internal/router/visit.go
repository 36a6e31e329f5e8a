package router

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/meter"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/telemetry"
)

// An observer holds what hears of the calls of one hosted method.
type observer struct {
	method  *signature
	counter *meter.Counter
	// reporter is nil without telemetry.
	reporter *telemetry.Method
}

// observers leaves out the runtime's own methods, which are not the user's traffic.
// Reminders are, and can make a grain hot; their spans are not those of calls.
func (r *Router) observers(h *Hosting) (all []observer) {
	for _, m := range h.Methods {
		switch s := m.describeMethod(); {
		case !s.unfiltered:
			all = append(all, observer{s, r.meter.Counter(h.Name(), s.name), r.Telemetry.Method(h.Name(), s.name)})
		case s.name == Remind.Name():
			all = append(all, observer{s, r.meter.Counter(h.Name(), "OnReminder"), nil})
		}
	}
	return all
}

// observed reports whether calls need a visit.
func (r *Router) observed() bool { return r.meter.On() || r.Telemetry != nil }

// A visit is a call's stay on its grain's silo. It is zero if nobody is to hear of it.
type visit struct {
	*observer
	arrived time.Time
	metered bool
	weight  int64
}

func (v *visit) begin(via *Router, h *hosted, s *signature, now time.Time) {
	for i := range h.observers { // quicker than hashing, at any likely number of methods
		if o := &h.observers[i]; o.method == s {
			v.observer, v.arrived = o, now
			if v.metered = via.meter.On(); v.metered {
				v.weight = o.counter.Sample(now)
			}
			return
		}
	}
}

// refuse ends the visit of a call that did not run. It has no span: a refusal may
// come on a connection's reader or under a gate's lock, where an exporter must not run.
func (v *visit) refuse(key string, cause error) {
	if _, moved := redirection(cause); v.observer == nil || moved {
		return
	}
	if v.metered {
		v.counter.Record(key, v.arrived, v.weight, true)
	}
	if v.reporter != nil {
		v.reporter.Served(context.Background(), nil, v.arrived, fault.NotRun("%w", cause))
	}
}

// exit ends r, and then the visit. A method that outlasted its caller has failed,
// whatever it returned.
func (v *visit) exit(ctx context.Context, r *scheduler.Request, span trace.Span, key string, o *outcome) {
	abandoned := r.Abandoned()
	r.Exit()
	if v.metered {
		v.counter.Record(key, v.arrived, v.weight, o.status != succeeded || abandoned != nil)
	}
	if v.reporter != nil {
		err := o.err(nil)
		if err == nil && abandoned != nil {
			err = fault.Unknown("the method returned too late: %w", abandoned)
		}
		v.reporter.Served(ctx, span, v.arrived, err)
	}
}

// Telemetry returns what the origin's silo reports to, or nil.
func (o *Origin) Telemetry() *telemetry.Telemetry { return o.router.Telemetry }

// Meter returns the meter of the origin's silo.
func (o *Origin) Meter() *meter.Meter { return o.router.meter }
