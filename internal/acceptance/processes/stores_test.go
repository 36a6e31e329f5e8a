//go:build linux

package processes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/sqlite"
)

// Every test and benchmark runs on each of these.
var backends = []backend{
	{"sqlite", tempFile, opener(sqlite.Open)},
}

// A backend is a kind of store. A spec, "scheme:address", names one store to
// every process. Clusters have unique names, so tests can share a server.
type backend struct {
	scheme  string
	address func(testing.TB) string
	open    openFunc
}

type openFunc func(ctx context.Context, address string) (openStore, error)

type openStore interface {
	store.Store
	io.Closer
}

func opener[S openStore](open func(context.Context, string) (S, error)) openFunc {
	return func(ctx context.Context, address string) (openStore, error) { return open(ctx, address) }
}

func tempFile(tb testing.TB) string { return filepath.Join(tb.TempDir(), "ledgers.db") }

func (b backend) spec(tb testing.TB) string { return b.scheme + ":" + b.address(tb) }

func openSpec(ctx context.Context, spec string) (openStore, error) {
	for _, b := range backends {
		if address, ok := strings.CutPrefix(spec, b.scheme+":"); ok {
			return b.open(ctx, address)
		}
	}
	return nil, fmt.Errorf("no back end opens %q", spec)
}

var errStoreAway = errors.New("the store is away")

// A switchedStore can be taken away from its process.
type switchedStore struct {
	openStore
	mu   sync.RWMutex // read-locked by each request in progress
	away bool
}

// setAway waits for the requests in progress. So while the store is away, the
// process holds none of its locks.
func (s *switchedStore) setAway(away bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.away = away
}

func (s *switchedStore) Data() store.Table    { return switchedTable{s.openStore.Data(), s} }
func (s *switchedStore) Control() store.Table { return switchedTable{s.openStore.Control(), s} }

func unlessAway[T any](s *switchedStore, request func() ([]T, error)) ([]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.away {
		return nil, errStoreAway
	}
	return request()
}

type switchedTable struct {
	store.Table
	store *switchedStore
}

func (t switchedTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	return unlessAway(t.store, func() ([]store.Record, error) { return t.Table.Get(ctx, keys...) })
}

func (t switchedTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	return unlessAway(t.store, func() ([]store.Record, error) { return t.Table.Scan(ctx, r) })
}

func (t switchedTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	return unlessAway(t.store, func() ([]bool, error) { return t.Table.Commit(ctx, g) })
}
