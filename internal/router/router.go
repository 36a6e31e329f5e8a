// Package router takes a call to its grain: it finds or places the grain, runs
// the call here or sends it, follows redirections, and repeats what is safe to.
//
// There are two ways. A call to a grain of this silo is a function call with
// copied arguments (local.go). Any other is encoded (route.go), and served by
// whichever silo it reaches (inbound.go), which may be this one.
package router

import (
	"context"
	"log/slog"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/meter"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/store"
)

// A Filter runs around a call. Args is the struct of the call's arguments.
type Filter func(ctx context.Context, grain ident.GrainID, method string, args any, next func(context.Context) error) error

// Config holds what stays the same when a silo rejoins its cluster.
type Config struct {
	Cluster  string
	Store    store.Store
	Hostings []*Hosting
	// Directories identifies, by grain type, those that are not the built-in one.
	Directories        map[string]uint64
	Incoming, Outgoing Filter
	// AlwaysEncode sends even local calls through the codec.
	AlwaysEncode bool
	Pool         *gopool.Pool
	Logger       *slog.Logger
	// Telemetry reports the calls that this silo serves. It may be nil.
	Telemetry *telemetry.Telemetry
}

// A Router makes the calls of one client, or of one silo through all its lives.
type Router struct {
	Config
	// origin is the silo's own, which arguments are bound to.
	origin Origin
	life   atomic.Pointer[Life]
	// stopped holds the cause with which new calls are refused.
	stopped atomic.Pointer[error]
	meter   *meter.Meter

	_ [64]byte // keeps what encoded calls write off the line that every call reads

	bells gopool.Striped[bells]
	// routing counts the encoded calls that are on their way.
	routing atomic.Int64
	dropped atomic.Int64
	// When a one-way call was last logged as dropped and as failed, in Unix seconds.
	dropLogged, failureLogged atomic.Int64
}

// New returns a Router, which is ready once it has a [Life].
func New(config Config) *Router {
	r := &Router{Config: config, meter: meter.New()}
	r.origin.router = r
	return r
}

// Meter returns the counters of the calls that reach this silo's grains.
func (r *Router) Meter() *meter.Meter { return r.meter }

// Dropped counts the one-way calls that this silo accepted and could not run.
func (r *Router) Dropped() int64 { return r.dropped.Load() }

func (r *Router) drop(grain ident.GrainID, method string, cause error) {
	r.logOneWay(&r.dropLogged, "one-way call dropped", "grain", grain, "method", method, "error", cause, "total", r.dropped.Add(1))
}

// logOneWay reports what no caller will hear of, at most once a second.
func (r *Router) logOneWay(last *atomic.Int64, message string, args ...any) {
	if now := time.Now().Unix(); last.Swap(now) != now {
		r.Logger.Warn(message, args...)
	}
}

// Refuse makes new calls fail with cause, unless they fail already.
func (r *Router) Refuse(cause error) { r.stopped.CompareAndSwap(nil, &cause) }

func (r *Router) whyStopped() error {
	if cause := r.stopped.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Stop refuses new calls, and waits until ctx ends for those on their way.
func (r *Router) Stop(ctx context.Context) {
	r.Refuse(fault.ErrStopped)
	for r.routing.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// An Origin is where a reference makes its calls from.
type Origin struct {
	router *Router
	// activation is nil unless the reference belongs to a grain.
	activation *catalog.Activation
}

// Silo implements [ident.Site].
func (o *Origin) Silo() ident.SiloID {
	if o.activation != nil {
		return o.activation.Silo()
	}
	return o.router.life.Load().self
}

// Activation returns the grain that the origin belongs to, or nil.
func (o *Origin) Activation() *catalog.Activation { return o.activation }

// Journal returns the origin's way to the store.
func (o *Origin) Journal() *persist.Journal {
	if o.activation != nil {
		return o.activation.Journal()
	}
	return o.router.life.Load().journal
}

// A Caller is something that calls can be made from.
type Caller interface{ origin() *Origin }

// Anchor makes a Caller of the struct that embeds it, and adds no exported name.
type Anchor struct{ bound Origin }

func (a *Anchor) origin() *Origin { return &a.bound }

// IsNil reports whether c is nil or a nil pointer, as after a failed start.
func IsNil(c Caller) bool {
	v := reflect.ValueOf(c)
	return c == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// OriginOf returns where c makes its calls from.
func OriginOf(c Caller) *Origin { return c.origin() }

// Bind makes c call through r, on behalf of activation unless that is nil.
func Bind(c Caller, r *Router, activation *catalog.Activation) { *c.origin() = Origin{r, activation} }
