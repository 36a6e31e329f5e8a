package postgres

import (
	"context"
	"errors"
	"io/fs"
	neturl "net/url"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

const countRelations = "SELECT count(*) FROM pg_class WHERE relnamespace = current_schema()::regnamespace"

func TestSilosRaceToCreateTheStore(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read%20committed", "serializable"} {
		url := newSchema(t) + "&default_transaction_isolation=" + isolation
		// All find nothing, and then wait at the first table.
		first := newRival(t, url, "CREATE TABLE granary_format ()")
		errs := make([]error, 4)
		var silos sync.WaitGroup
		for i := range errs {
			silos.Go(func() {
				var s *Store
				if s, errs[i] = Open(t.Context(), url); errs[i] == nil {
					errs[i] = s.Close()
				}
			})
		}
		eventually(t, "all wait", func() bool {
			return len(errs) == ask[int](t, first.watch, "SELECT count(*) FROM pg_locks WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid))", int32(first.conn.PgConn().PID()))
		})
		first.do("ROLLBACK")
		silos.Wait()
		must(t, errors.Join(errs...))
	}
}

func TestWhatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for sql, words := range map[string]string{
		"CREATE TABLE granary_data (key bytea PRIMARY KEY, version bigint, value bytea)": `"granary_data" exists and is not part`,
		"CREATE VIEW granary_control AS SELECT 1":                                        `"granary_control" exists and is not part`,
		"CREATE TABLE granary_format AS SELECT 1 AS version":                             `"granary_format" exists and is not part`,
		"CREATE TABLE granary_format AS SELECT 2 AS granary_format":                      "has format 2",
	} {
		url := newSchema(t)
		run(t, url, sql)
		c := connect(t, url)
		before := ask[int](t, c, countRelations)
		_ = refused(t, url, words)
		if after := ask[int](t, c, countRelations); after != before {
			t.Errorf("after %s, Open left %d relations of %d", sql, after, before)
		}
	}
}

func TestADamagedStoreIsRefused(t *testing.T) {
	t.Parallel()
	for sql, words := range map[string]string{
		"ALTER TABLE granary_data SET UNLOGGED": "UNLOGGED",
		"ALTER TABLE granary_data DROP version": "not part of",
		"DROP TABLE granary_control":            `"granary_control" is missing`,
		"DELETE FROM granary_format":            "is empty",
		"DROP PROCEDURE granary_data_commit":    "granary_data_commit",
	} {
		url := newSchema(t)
		must(t, mustOpen(t, url).Close())
		run(t, url, sql)
		_ = refused(t, url, words)
	}
}

func TestMustExistCreatesNothing(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	for url, words := range map[string]string{url: "no Granary store", url + "&dbname=mistyped": "mistyped"} {
		if err := refused(t, url, words, MustExist()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v does not match fs.ErrNotExist", err)
		}
	}
	if n := ask[int](t, connect(t, url), countRelations); n != 0 {
		t.Fatalf("%d relations were created", n)
	}
	written := set(t, mustOpen(t, url).Data(), "k")
	if got := versionOf(t, mustOpen(t, url, MustExist()).Data(), "k"); got != written {
		t.Fatalf("read version %d, want %d", got, written)
	}
}

func TestARenamedSchemaKeepsToItsOwnTables(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	written := set(t, mustOpen(t, url).Data(), "k")
	base, old, _ := strings.Cut(url, "&search_path=")
	renamed := pgx.Identifier{`Odd "$body$' \ %s ` + old[:8]}.Sanitize()
	run(t, url, "ALTER SCHEMA "+old+" RENAME TO "+renamed, "CREATE SCHEMA "+old)
	set(t, mustOpen(t, url).Data(), "k")

	url = base + "&search_path=" + strings.ReplaceAll(neturl.QueryEscape(renamed), "+", "%20")
	_ = refused(t, url, "renamed", MustExist())
	if got := versionOf(t, mustOpen(t, url).Data(), "k"); got != written {
		t.Fatalf("read version %d, want %d", got, written)
	}
}

func TestTheLeastPrivileges(t *testing.T) {
	t.Parallel()
	owner := newSchema(t)
	_, schema, _ := strings.Cut(owner, "&search_path=")
	role := uniqueName()
	url := owner + "&user=" + role + "&password=hunter2"
	run(t, owner, "CREATE ROLE "+role+" LOGIN PASSWORD 'hunter2'")
	_ = refused(t, url, "search_path names no schema")
	run(t, owner, "GRANT USAGE ON SCHEMA "+schema+" TO "+role)
	_ = refused(t, url, "permission denied for schema")
	mustOpen(t, owner)
	run(t, owner, "GRANT SELECT ON granary_format, granary_data, granary_control TO "+role)
	_ = refused(t, url, "needs SELECT, INSERT, UPDATE and DELETE")
	run(t, owner, "GRANT INSERT, UPDATE, DELETE ON granary_data, granary_control TO "+role)
	set(t, mustOpen(t, url).Data(), "k")

	_ = refused(t, url+"&default_transaction_read_only=on", "default_transaction_read_only")
	if err := refused(t, url+"-wrong", "password authentication failed"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password is in %v", err)
	}
	run(t, owner, "ALTER TABLE granary_data ENABLE ROW LEVEL SECURITY")
	_ = refused(t, url, "row-level security")
}

func TestAUsersPool(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		conns, err := pgxpool.New(t.Context(), newSchema(t)+"&pool_max_conns=1&default_query_exec_mode="+mode)
		must(t, err)
		t.Cleanup(conns.Close)
		s, err := OpenPool(t.Context(), conns)
		must(t, err)
		set(t, s.Data(), "k")

		only, err := conns.Acquire(t.Context())
		must(t, err)
		_, controlErr := store.Apply(patient(t), s.Control(), put("heartbeat", store.Any))
		_, dataErr := s.Data().Get(impatient(t), "k")
		only.Release()
		if controlErr != nil || !errors.Is(dataErr, context.DeadlineExceeded) {
			t.Errorf("with the user's pool in use, Control got %v and Data %v", controlErr, dataErr)
		}

		must(t, s.Close())
		must(t, conns.Ping(t.Context()))
		if _, err := s.Data().Get(t.Context(), "k"); !errors.Is(err, store.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
		conns.Close()
		if _, err := OpenPool(t.Context(), conns); !errors.Is(err, store.ErrClosed) {
			t.Errorf("opening a closed pool: %v", err)
		}
	}
}

func TestPgBouncerInStatementMode(t *testing.T) {
	t.Parallel()
	testserver.Need(t, errShared)
	url := testserver.PgBouncer(t, shared, "pool_mode = statement").URL()
	name := uniqueName()
	run(t, shared.URL(), "CREATE DATABASE "+name)
	data := mustOpen(t, url+"&dbname="+name).Data()
	if written := set(t, data, "k"); versionOf(t, data, "k") != written {
		t.Fatal("the write is not there")
	}
}
