//go:build linux

package processes

import (
	"context"
	"errors"
	"log"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/redis"
	"github.com/granary/granary/store/storeurl"
)

// Every test and benchmark runs on each of these.
var backends = []*backend{
	{name: "sqlite"},
	{name: "postgres", start: startPostgres, socket: postgresSocket},
	{name: "redis", start: startRedis, socket: redisSocket},
}

// A backend is a kind of store. Clusters have unique names, so the tests that
// do the server no harm share one.
type backend struct {
	name string
	// start is nil for a store in files.
	start func() (*testserver.Server, error)
	// socket returns a URL that works from any network namespace.
	socket func(*testserver.Server) string

	once   sync.Once
	shared *testserver.Server
	err    error
}

func startPostgres() (*testserver.Server, error) {
	return testserver.StartPostgres("-c", "max_connections=500", "-c", "unix_socket_directories=..")
}

func postgresSocket(s *testserver.Server) string {
	return s.URL() + "&host=" + url.QueryEscape(s.Dir())
}

func startRedis() (*testserver.Server, error) { return testserver.StartRedis("--unixsocket", "socket") }

func redisSocket(s *testserver.Server) string { return "unix://" + filepath.Join(s.Dir(), "socket") }

// spec returns a URL that names one store to every process.
func (b *backend) spec(tb testing.TB) string {
	if b.start == nil {
		return "sqlite:" + filepath.Join(tb.TempDir(), "ledgers.db")
	}
	b.once.Do(func() { b.shared, b.err = b.start() })
	testserver.Need(tb, b.err)
	return b.socket(b.shared)
}

func closeSharedServers() {
	for _, b := range backends {
		if b.shared != nil {
			if err := b.shared.Close(); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func openSpec(ctx context.Context, spec string) (storeurl.Store, error) {
	if strings.HasPrefix(spec, "unix:") {
		return redis.Open(ctx, spec)
	}
	return storeurl.Open(ctx, spec)
}

var errStoreAway = errors.New("the store is away")

// A switchedStore can be taken away from its process.
type switchedStore struct {
	storeurl.Store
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

func (s *switchedStore) Data() store.Table    { return switchedTable{s.Store.Data(), s} }
func (s *switchedStore) Control() store.Table { return switchedTable{s.Store.Control(), s} }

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
