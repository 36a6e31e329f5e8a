package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/testserver"
)

func TestMain(m *testing.M) {
	exitIfChild()
	// By default the race detector holds every exiting child for a second.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func bench(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	testserver.Need(t, run(t.Context(), append(args, "-window=5ms", "-rounds=1", "-shrink=1000"), &out, io.Discard))
	return out.String()
}

func TestEveryRowRuns(t *testing.T) {
	for _, group := range []string{"targets", "wide", "tail"} {
		for name, on := range map[string]*backend{"sqlite": nil, "postgres": onPostgres, "redis": onRedis} {
			some := slices.DeleteFunc(slices.Clone(groups[group]), func(r *row) bool { return r.backend != on })
			if len(some) > 0 {
				t.Run(group+"-"+name, func(t *testing.T) {
					t.Parallel()
					wantVerdicts(t, some)
				})
			}
		}
	}
}

func TestNamesAreDistinct(t *testing.T) {
	all := slices.Concat(names(rows), slices.Collect(maps.Keys(groups)), []string{"soak"})
	if slices.Sort(all); len(slices.Compact(slices.Clone(all))) != len(all) {
		t.Errorf("a name is used twice in %v", all)
	}
}

func wantVerdicts(t *testing.T, rows []*row) {
	out := bench(t, names(rows)...)
	for _, r := range rows {
		_, rest, _ := strings.Cut(out, "\n| `"+r.name+"` |")
		line, _, _ := strings.Cut(rest, "\n")
		if line == "" || strings.HasPrefix(line, "  |") {
			t.Errorf("%s has no figure in:\n%s", r, out)
		}
		if r.target.factor != 0 && !strings.Contains(line, "| yes") && !strings.Contains(line, "| **no**") {
			t.Errorf("%s has no verdict in:\n%s", r, out)
		}
	}
}

func TestProfilesBothProcesses(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	bench(t, "remote-seq", "-with=floor", "-profile", dir)
	for _, process := range []string{"caller", "server"} {
		if data, err := os.ReadFile(filepath.Join(dir, "remote-seq.floor."+process+".1.prof")); len(data) == 0 {
			t.Errorf("no profile of the %s: %v", process, err)
		}
	}
}

func TestTargetBringsInItsReference(t *testing.T) {
	o, err := parse([]string{"worker", "-with=granary,floor"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if cells := table(o.plan()); len(cells) != 2 || cells.at("local-many", floor) == nil {
		t.Errorf("planned %d cells, want Granary's worker and the floor's local-many", len(cells))
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"local":                `"local" is not one of local-seq`,
		"-with=orleans":        `"orleans" is not one of granary`,
		"soak tail":            "soak runs alone",
		"-rounds=0":            "above zero",
		"-window=0s":           "above zero",
		"-with=grpc local-seq": "none of these",
	} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestBadReplyFailsTheLoad(t *testing.T) {
	for name, c := range map[string]struct {
		row   row
		reply reply
		err   error
	}{
		"an error":          {reply: reply{number: 1}, err: errors.New("lost")},
		"no count":          {},
		"a wrong sum":       {row: row{method: sum}, reply: reply{number: itemSum - 1}},
		"a wrong echo":      {row: row{method: echo, payload: 8}, reply: reply{payload: []byte("12345678")}},
		"a short fan-out":   {row: row{method: fanOut, fan: 3}, reply: reply{number: 2}},
		"a lost one-way":    {row: row{method: notify, batch: 3}, reply: reply{number: 2}},
		"a grain used anew": {row: row{fresh: true}, reply: reply{number: 2}},
	} {
		c.row.callers, c.row.grains = 2, 10
		l := newLoad(&c.row, floor, func(context.Context, *caller, string) (reply, error) { return c.reply, c.err })
		if _, _, err := l.runFor(time.Millisecond); err == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestAudit(t *testing.T) {
	for name, c := range map[string]struct {
		hosts       hosts
		here, there tally
		ok          bool
	}{
		"all remote":          {otherProcess, tally{}, tally{10, 2}, true},
		"a call skipped":      {otherProcess, tally{}, tally{9, 2}, false},
		"a call repeated":     {otherProcess, tally{}, tally{11, 2}, false},
		"a call kept local":   {otherProcess, tally{1, 1}, tally{9, 1}, false},
		"a second activation": {sameProcess, tally{10, 3}, tally{}, false},
		"one host of two":     {bothProcesses, tally{10, 2}, tally{}, false},
	} {
		l := &load{row: &row{hosts: c.hosts, grains: 2}, made: 10}
		if err := l.audit(c.here, c.there); (err == nil) != c.ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReport(t *testing.T) {
	o, err := parse([]string{"local-seq", "local-many", "local-hot", "-with=granary,floor"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	cells := o.plan()
	for i, figures := range [][]float64{{900, 120, 110}, {100}, {4e6}, {9e6, 11e6}, {1e9}, {5e6}} {
		for _, v := range figures {
			cells[i].rounds = append(cells[i].rounds, readings{figure: v, p99: 2 * v, allocations: 1})
		}
	}
	cells[4].failed = true
	want := "| `local-seq` | 120 ns | 100 ns (0.833×) | ≤ 1.5 × floor | yes: 1.20 × |\n" +
		"| `local-many` | 4.00 M/s | 10.0 M/s (0.400×) | ≥ 0.6 × floor | **no**: 0.400 × |\n" +
		"| `local-hot` | **failed** | 5.00 M/s | ≥ 0.35 × floor |  |\n"
	for _, want := range []string{want, "| `local-seq` | p99 240 ns, allocations 1.0 | p99 200 ns, allocations 1.0 |\n"} {
		if got := report(o, cells); !strings.Contains(got, want) {
			t.Errorf("got:\n%s\nwant within it:\n%s", got, want)
		}
	}
}
