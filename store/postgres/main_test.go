package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

// The server of the tests that leave it as they found it.
var (
	shared    *testserver.Server
	errShared error
)

func TestMain(m *testing.M) {
	shared, errShared = testserver.StartPostgres()
	code := m.Run()
	if errShared == nil {
		if err := shared.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func uniqueName() string { return "t" + strings.ToLower(rand.Text()) }

// newSchema returns a URL that leads to an empty schema of the shared server.
func newSchema(t *testing.T) string {
	t.Helper()
	testserver.Need(t, errShared)
	name := uniqueName()
	run(t, shared.URL(), "CREATE SCHEMA "+name)
	return shared.URL() + "&search_path=" + name
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	c, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { c.Close(context.Background()) })
	return c
}

func run(t *testing.T, url string, statements ...string) {
	t.Helper()
	c := connect(t, url)
	defer c.Close(t.Context())
	for _, sql := range statements {
		_, err := c.Exec(t.Context(), sql)
		must(t, err)
	}
}

func mustOpen(t *testing.T, url string, opts ...Option) *Store {
	t.Helper()
	s, err := Open(t.Context(), url, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func put(key string, cond store.Version) store.Op {
	return store.Op{Kind: store.Put, Key: key, If: cond, Value: []byte("value"), Version: store.NewVersion()}
}

func check(key string, cond store.Version) store.Op {
	return store.Op{Kind: store.Check, Key: key, If: cond}
}

// set writes a key, whatever was there, and returns its version.
func set(t *testing.T, table store.Table, key string) store.Version {
	t.Helper()
	op := put(key, store.Any)
	if applied, err := store.Apply(t.Context(), table, op); !applied {
		t.Fatalf("writing %q: not applied, %v", key, err)
	}
	return op.Version
}
