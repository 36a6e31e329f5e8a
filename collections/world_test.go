package collections_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// A world is one silo that hosts the collections, and one that calls them.
type world struct {
	*granarytest.Cluster
	t           *testing.T
	host, front *granary.Silo
	table       store.Table
	// What the silos asked of the store for collections.
	commits, lookups, scanned atomic.Int64
	// afterCommit, if set, runs between a commit and its reply.
	afterCommit atomic.Pointer[func()]
}

var area = keyspace.Collections.Prefix("default")

type meteredStore struct {
	store.Store
	w *world
}

func (s meteredStore) Data() store.Table { return meteredTable{s.Store.Data(), s.w} }

type meteredTable struct {
	store.Table
	w *world
}

func (m meteredTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	applied, err := m.Table.Commit(ctx, g)
	if len(g.Batches) > 0 && strings.HasPrefix(g.Batches[0][0].Key, area) {
		m.w.commits.Add(1)
		if fn := m.w.afterCommit.Load(); fn != nil {
			(*fn)()
		}
	}
	return applied, err
}

func (m meteredTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if len(keys) > 0 && strings.HasPrefix(keys[0], area) {
		m.w.lookups.Add(int64(len(keys)))
	}
	return m.Table.Get(ctx, keys...)
}

func (m meteredTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := m.Table.Scan(ctx, r)
	if strings.HasPrefix(r.From, area) {
		m.w.scanned.Add(int64(len(records)))
	}
	return records, err
}

func run(t *testing.T, fn func(context.Context, *testing.T, *world)) {
	w := &world{}
	var latest store.Table
	config := granarytest.Config{
		Grains: append(collections.Grains(), HostParcel(newParcel)),
		Configure: func(c *granary.Config) {
			latest, c.Store = c.Store.Data(), meteredStore{c.Store, w}
		},
	}
	granarytest.Run(t, config, func(t *testing.T, c *granarytest.Cluster) {
		w.Cluster, w.t, w.host, w.front = c, t, c.Silo(0), c.AddCaller()
		w.table = latest
		fn(t.Context(), t, w)
	})
}

// Kill has the type of Stop, so that replaceHost takes either.
func (w *world) Kill(s *granary.Silo) { w.Cluster.Kill(s) }

// replaceHost ends the host, and waits until another has taken over.
func (w *world) replaceHost(end func(*granary.Silo)) {
	end(w.host)
	w.host = w.Add()
	check(w.Audit())
}

func (w *world) records() []store.Record {
	return must(w.table.Scan(w.t.Context(), store.Prefix(area, 100_000)))
}

func (w *world) overwrite(key string, value []byte) {
	op := store.Op{Kind: store.Put, Key: key, If: store.Any, Value: value, Version: store.NewVersion()}
	if value == nil {
		op = store.Op{Kind: store.Delete, Key: key, If: store.Any}
	}
	must(store.Apply(w.t.Context(), w.table, op))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func gather[T any](seq iter.Seq2[T, error]) (all []T) {
	for v, err := range seq {
		all = append(all, must(v, err))
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t *testing.T, err error, text string, causes ...error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, granary.ErrUnknownOutcome) {
		t.Fatalf("got %v, want a definite error with %q", err, text)
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("%v does not match %v", err, cause)
		}
	}
}

func numbers(count int64) (all []int64) {
	for n := range count {
		all = append(all, n)
	}
	return all
}
