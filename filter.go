package granary

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/telemetry"
)

// A Call describes a grain call to a [Filter] or to [MayInterleave].
type Call struct {
	Grain  GrainID
	Method string
	args   any
}

// Arg returns the argument that the interface gives that name, if the method has
// one and it is a T. Do not change or keep what it points to.
func Arg[T any](call Call, name string) (arg T, ok bool) {
	if call.args == nil {
		return arg, false
	}
	for field, value := range reflect.ValueOf(call.args).Fields() {
		if field.Tag.Get("granary") == name {
			return reflect.TypeAssert[T](value)
		}
	}
	return arg, false
}

// A Filter runs around grain calls, to log, measure or authorise them. It calls
// next to go on, on the same goroutine and with ctx or a context derived from it,
// or returns an error instead. It cannot turn a failure into a success, since it
// has no results to give.
type Filter func(ctx context.Context, call Call, next func(context.Context) error) error

// compose nests filters into one, which is nil if there are none.
func compose(filters []Filter) (router.Filter, error) {
	if len(filters) == 0 {
		return nil, nil
	}
	if i := slices.IndexFunc(filters, func(f Filter) bool { return f == nil }); i >= 0 {
		return nil, fmt.Errorf("item %d is nil", i)
	}
	all := filters[len(filters)-1]
	for _, outer := range slices.Backward(filters[:len(filters)-1]) {
		inner := all
		all = func(ctx context.Context, call Call, next func(context.Context) error) error {
			return outer(ctx, call, func(ctx context.Context) error { return inner(ctx, call, next) })
		}
	}
	return func(ctx context.Context, grain GrainID, method string, args any, next func(context.Context) error) error {
		return all(ctx, Call{grain, method, args}, next)
	}, nil
}

// reported adds the filter that reports outgoing calls to t, unless that is nil. It is
// the innermost, so each attempt of a filter that retries has a span of its own.
func reported(outgoing []Filter, t *telemetry.Telemetry) []Filter {
	if t == nil {
		return outgoing
	}
	return append(slices.Clip(outgoing), func(ctx context.Context, call Call, next func(context.Context) error) error {
		return t.Call(ctx, call.Grain, call.Method, next)
	})
}

// WithMetadata returns a context whose calls carry the pair to their grains, and
// on to every call that those make. Other values of a context, but for its
// OpenTelemetry trace and baggage, stay with the caller.
//
// A chain's metadata is limited to 16 KiB. Past that the context comes back
// cancelled, with a cause that says so.
func WithMetadata(ctx context.Context, key, value string) context.Context {
	return scheduler.WithMetadata(ctx, key, value)
}

// Metadata returns the value that the call chain carries under key, or "".
func Metadata(ctx context.Context, key string) string { return scheduler.ChainOf(ctx).Metadata[key] }

// AllMetadata returns a copy of everything that the call chain carries.
func AllMetadata(ctx context.Context) map[string]string {
	return maps.Clone(scheduler.ChainOf(ctx).Metadata)
}
