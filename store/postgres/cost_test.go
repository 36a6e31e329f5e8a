package postgres

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/granary/granary/store"
)

// Plans are cached, so one made for an empty table must suit a large one.
func TestEveryPlanLooksUpTheIndex(t *testing.T) {
	t.Parallel()
	var (
		scans   = regexp.MustCompile(`Scan .*on granary_data.*\n.*`)
		lookups = regexp.MustCompile(`^Scan (Backward )?using granary_data_pkey .*\n *Index Cond: \(+key `)
	)
	for _, rows := range []int{-1, 0, 1, 20_000} {
		url := newSchema(t)
		must(t, mustOpen(t, url).Close())
		if rows >= 0 { // else the planner knows nothing of the table
			run(t, url, fmt.Sprintf("INSERT INTO granary_data SELECT int4send(n), 1, '' FROM generate_series(1, %d) n", rows), "VACUUM ANALYZE granary_data")
		}
		config, err := pgxpool.ParseConfig(url + "&session_preload_libraries=auto_explain&auto_explain.log_min_duration=0" +
			"&auto_explain.log_nested_statements=on&auto_explain.log_level=notice&pool_max_conns=1")
		must(t, err)
		var plans []string
		config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { plans = append(plans, n.Message) }
		conns, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(conns.Close)
		s, err := OpenPool(t.Context(), conns)
		must(t, err)
		t.Cleanup(func() { s.Close() })

		plans = nil
		for range 7 { // the sixth run may switch to a generic plan
			for _, g := range fenced("a") {
				for _, key := range []string{"a", "m"} {
					_, err := store.Apply(t.Context(), s.Data(), store.Op{Kind: store.Put, Key: key, If: store.Any, Version: 1})
					must(t, err)
				}
				_, err := s.Data().Commit(t.Context(), g)
				must(t, err)
			}
			versionOf(t, s.Data(), "a")
			for _, reverse := range []bool{false, true} {
				_, err := s.Data().Scan(t.Context(), store.Range{Limit: 1, Reverse: reverse})
				must(t, err)
			}
		}
		seen := 0
		for _, plan := range plans {
			for _, scan := range scans.FindAllString(plan, -1) {
				seen++
				if !lookups.MatchString(scan) || strings.Contains(plan, "Join Filter") || strings.Contains(plan, "Sort Key: key") {
					t.Fatalf("with %d rows:\n%s", rows, plan)
				}
			}
		}
		if seen < 100 {
			t.Fatalf("only %d scans were explained", seen)
		}
	}
}

func TestRewritesLeaveTheIndexAlone(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	s := mustOpen(t, url+"&pool_max_conns=1")
	const rows, rewritten = 1000, 200
	run(t, url, fmt.Sprintf("INSERT INTO granary_data SELECT n::text::bytea, 1, 'value' FROM generate_series(1, %d) n", rows))
	g := store.Group{Guards: []store.Op{check("1", 1)}}
	for n := range rewritten {
		g.Batches = append(g.Batches, store.Batch{put(fmt.Sprint((n+1)*rows/rewritten), 1)})
	}
	_, err := s.Data().Commit(t.Context(), g)
	must(t, err)
	must(t, s.Close()) // a server process reports its counts as it ends
	c := connect(t, url)
	const counts = "SELECT ARRAY[n_tup_upd, n_tup_hot_upd] FROM pg_stat_user_tables WHERE relid = 'granary_data'::regclass"
	eventually(t, "the updates are counted", func() bool { return ask[[]int](t, c, counts)[0] > 0 })
	if got := ask[[]int](t, c, counts); got[0] != rewritten || got[1] != rewritten {
		t.Fatalf("%d updates, %d of them without touching the index; want %d of each", got[0], got[1], rewritten)
	}
}

func TestAReadIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	s := mustOpen(t, url)
	run(t, url, "INSERT INTO granary_data SELECT int4send(n), 1, repeat('v', 100000)::bytea FROM generate_series(1, 100) n")
	s.data.readBytes = 1 << 20
	_, err := s.Data().Scan(t.Context(), store.Range{Limit: math.MaxInt, Bytes: math.MaxInt})
	if wantError(t, err, "1048576 bytes"); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("%v does not match store.ErrInvalid", err)
	}
	if records, err := s.Data().Scan(t.Context(), store.Range{Limit: 10}); len(records) != 10 {
		t.Fatalf("a smaller scan got %d records, %v", len(records), err)
	}
}
