package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/ops"
)

const pageSize = 50

// An api puts [ops.API] on HTTP for the pages. It is no public interface.
type api struct {
	cluster  *ops.API
	readOnly bool
}

func newAPI(cluster *ops.API, readOnly bool) http.Handler {
	a, mux := api{cluster, readOnly}, http.NewServeMux()
	mux.Handle("GET /api/status", endpoint(a.status))
	mux.Handle("GET /api/activity", endpoint(newRecorder(cluster).activity))
	mux.Handle("GET /api/stuck", endpoint(a.stuck))
	mux.Handle("GET /api/grains", endpoint(a.grains))
	mux.Handle("GET /api/grain", endpoint(onGrain(a.locate)))
	mux.Handle("GET /api/grain/states", endpoint(onGrain(a.grainStates)))
	mux.Handle("GET /api/types", endpoint(a.types))
	mux.Handle("GET /api/states", endpoint(a.states))
	mux.Handle("GET /api/query", endpoint(a.query))
	mux.Handle("GET /api/reminders", endpoint(a.reminders))
	mux.Handle("POST /api/deactivate", endpoint(onGrain(a.deactivate)))
	mux.Handle("POST /api/migrate", endpoint(onGrain(a.migrate)))
	mux.Handle("POST /api/drain", endpoint(a.drain))
	return mux
}

// onGrain reads the grain that the parameters name.
func onGrain[T any](fn func(context.Context, granary.GrainID, url.Values) (T, error)) func(context.Context, url.Values) (T, error) {
	return func(ctx context.Context, p url.Values) (none T, err error) {
		if !p.Has("type") || !p.Has("key") {
			return none, fmt.Errorf("%w: a grain needs a type and a key", ops.ErrInvalid)
		}
		key, err := ops.ParseKey(p.Get("key"))
		if err != nil {
			return none, err
		}
		return fn(ctx, granary.GrainID{Type: p.Get("type"), Key: string(key)}, p)
	}
}

type status struct {
	ops.Status
	ReadOnly bool `json:"readOnly"`
}

func (a api) status(ctx context.Context, _ url.Values) (status, error) {
	s, err := a.cluster.Status(ctx)
	return status{s, a.readOnly}, err
}

func (a api) stuck(ctx context.Context, p url.Values) (ops.Stuck, error) {
	age, err := time.ParseDuration(p.Get("olderThan"))
	if err != nil || age <= 0 {
		return ops.Stuck{}, fmt.Errorf("%w: olderThan is %s, not a duration such as 5s", ops.ErrInvalid, ident.Printable(p.Get("olderThan")))
	}
	return a.cluster.Stuck(ctx, ops.StuckQuery{OlderThan: age, Stacks: p.Get("stacks") == "true"})
}

func (a api) grains(ctx context.Context, p url.Values) (ops.GrainPage, error) {
	return a.cluster.Grains(ctx, ops.GrainQuery{Type: p.Get("type"), Silo: p.Get("silo"), Cursor: p.Get("cursor"), Limit: pageSize})
}

func (a api) locate(ctx context.Context, id granary.GrainID, p url.Values) (ops.Location, error) {
	return a.cluster.Locate(ctx, id, p.Get("stacks") == "true")
}

func (a api) types(ctx context.Context, _ url.Values) ([]ops.StoredType, error) {
	return a.cluster.StoredTypes(ctx)
}

func (a api) query(ctx context.Context, p url.Values) (granary.Page[ops.Match], error) {
	bound := func(name string) *string {
		if !p.Has(name) {
			return nil
		}
		return new(p.Get(name))
	}
	q := ops.Query{Type: p.Get("type"), Index: p.Get("index"), Equal: bound("equal"), From: bound("from"), Before: bound("before")}
	return a.cluster.Query(ctx, q, p.Get("cursor"), pageSize)
}

func (a api) reminders(ctx context.Context, p url.Values) (none granary.Page[ops.Reminder], err error) {
	scope := ops.ReminderScope{Type: p.Get("type")}
	if p.Has("key") {
		key, err := ops.ParseKey(p.Get("key"))
		if err != nil {
			return none, err
		}
		scope.Key = &key
	}
	return a.cluster.Reminders(ctx, scope, p.Get("cursor"), pageSize)
}

func (a api) deactivate(ctx context.Context, id granary.GrainID, p url.Values) (ops.Deactivation, error) {
	return a.cluster.Deactivate(ctx, id, p.Get("force") == "true")
}

func (a api) migrate(ctx context.Context, id granary.GrainID, p url.Values) (ops.Migration, error) {
	return a.cluster.Migrate(ctx, id, p.Get("to"))
}

func (a api) drain(ctx context.Context, p url.Values) (ops.Drained, error) {
	return a.cluster.Drain(ctx, p.Get("silo"))
}
