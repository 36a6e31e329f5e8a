package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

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

func versionOf(t *testing.T, table store.Table, key string) store.Version {
	t.Helper()
	records, err := table.Get(t.Context(), key)
	must(t, err)
	return records[0].Version
}

// alone returns a group in which each operation is a batch.
func alone(ops ...store.Op) (g store.Group) {
	for _, op := range ops {
		g.Batches = append(g.Batches, store.Batch{op})
	}
	return g
}

// patient ends long after any sound operation has, to turn a hang into a failure.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// impatient is for an operation that cannot finish.
func impatient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := patient(t); !holds(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func ask[T any](t *testing.T, c *pgx.Conn, sql string, args ...any) (answer T) {
	t.Helper()
	must(t, c.QueryRow(t.Context(), sql, args...).Scan(&answer))
	return answer
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func refused(t *testing.T, url, words string, opts ...Option) error {
	t.Helper()
	s, err := Open(patient(t), url, opts...)
	if err == nil {
		s.Close()
	}
	wantError(t, err, words)
	return err
}

// A rival is an open transaction, which stands for another silo's commit at
// the moment before it ends.
type rival struct {
	t           *testing.T
	conn, watch *pgx.Conn
}

func newRival(t *testing.T, url, sql string) rival {
	t.Helper()
	r := rival{t, connect(t, url), connect(t, url)}
	r.do("BEGIN ISOLATION LEVEL READ COMMITTED; " + sql)
	return r
}

func (r rival) do(sql string) {
	r.t.Helper()
	_, err := r.conn.Exec(patient(r.t), sql)
	must(r.t, err)
}

// block starts a commit, and returns once that waits for the rival.
func (r rival) block(table store.Table, g store.Group) (result func() ([]bool, error)) {
	r.t.Helper()
	var (
		applied []bool
		err     error
	)
	ctx, done := patient(r.t), make(chan struct{})
	go func() {
		defer close(done)
		applied, err = table.Commit(ctx, g)
	}()
	eventually(r.t, "the commit waits", func() bool {
		select {
		case <-done:
			r.t.Fatalf("the commit did not wait: %v, %v", applied, err)
		default:
		}
		return ask[bool](r.t, r.watch, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid)))", int32(r.conn.PgConn().PID()))
	})
	return func() ([]bool, error) { <-done; return applied, err }
}
