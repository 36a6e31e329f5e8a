package postgres

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/granary/granary/store"
)

// fenced returns a group for each way to commit, with the fence before and after
// the written key. Each writes the key "m", which must have version 1.
func fenced(fence string) map[string]store.Group {
	guard := []store.Op{check(fence, 1)}
	return map[string]store.Group{
		"lone":       {Guards: guard, Batches: []store.Batch{{put("m", 1)}}},
		"one pass":   {Guards: guard, Batches: []store.Batch{{put("m", 1), put("n", store.Any)}}},
		"lock first": {Guards: guard, Batches: []store.Batch{{put("m", 1), check("none", store.Absent)}}},
	}
}

const resetRows = "DELETE FROM granary_data; INSERT INTO granary_data VALUES ('a', 1, ''), ('m', 1, ''), ('z', 1, '')"

func TestACommitSeesWhatItWaitedFor(t *testing.T) {
	t.Parallel()
	url := newSchema(t) + "&default_transaction_isolation=repeatable%20read"
	data := mustOpen(t, url).Data()
	r := newRival(t, url, "COMMIT")
	for _, fence := range []string{"a", "z"} {
		for way, g := range fenced(fence) {
			for sql, want := range map[string]string{
				"DELETE FROM granary_data WHERE key = '" + fence + "'":            "guard",
				"UPDATE granary_data SET version = 2 WHERE key = '" + fence + "'": "guard",
				"UPDATE granary_data SET version = 2 WHERE key = 'm'":             "conflict",
				"DELETE FROM granary_data WHERE key = 'm'":                        "conflict",
				"UPDATE granary_data SET value = 'x'":                             "applied",
			} {
				r.do(resetRows)
				r.do("BEGIN; " + sql)
				result := r.block(data, g)
				r.do("COMMIT")
				applied, err := result()
				got := "guard"
				if !errors.Is(err, store.ErrGuard) {
					must(t, err)
					got = map[bool]string{true: "applied", false: "conflict"}[applied[0]]
				}
				if landed := versionOf(t, data, "m") == g.Batches[0][0].Version; got != want || landed != (want == "applied") {
					t.Errorf("%s, after %s: %s, landed %v; want %s", way, sql, got, landed, want)
				}
			}
		}
	}
}

func TestAbsentKeysAreLocked(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	data := mustOpen(t, url).Data()
	r := newRival(t, url, "COMMIT")
	for _, op := range []store.Op{check("k", store.Absent), put("k", store.Absent), {Kind: store.Delete, Key: "k"}} {
		r.do("DELETE FROM granary_data")
		r.do("BEGIN; INSERT INTO granary_data VALUES ('k', 1, '')")
		result := r.block(data, alone(put("bystander", store.Absent), op))
		r.do("COMMIT")
		if applied, err := result(); !slices.Equal(applied, []bool{true, false}) {
			t.Errorf("kind %d: got %v, %v", op.Kind, applied, err)
		}
	}
}

// A commit that waits for a key holds every key below it, and none above.
func TestLocksAreTakenInKeyOrder(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	data := mustOpen(t, url).Data()
	r := newRival(t, url, "COMMIT")
	free := func() []string {
		return ask[[]string](t, r.watch, "SELECT ARRAY(SELECT encode(key, 'escape') FROM granary_data ORDER BY key FOR UPDATE SKIP LOCKED)")
	}
	for fence, want := range map[string][]string{"a": {"z"}, "z": {"a", "z"}} {
		groups := fenced(fence)
		if fence == "a" {
			groups["unsorted"] = alone(put("z", 1), put("m", 1), put("a", 1))
		}
		for way, g := range groups {
			r.do(resetRows)
			r.do("BEGIN; SELECT FROM granary_data WHERE key = 'm' FOR UPDATE")
			result := r.block(data, g)
			if got := free(); !slices.Equal(got, want) {
				t.Errorf("%s with fence %s: the free keys are %v, want %v", way, fence, got, want)
			}
			r.do("COMMIT")
			_, err := result()
			must(t, err)
		}
	}
}

// Four groups of the largest size are open at once: more keys than the server's
// lock table has places. Another silo, and Control, commit meanwhile.
func TestLargeGroupsNeitherRunOutOfLocksNorBlockOthers(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	s := mustOpen(t, url)
	var (
		rivals  []rival
		results []func() ([]bool, error)
	)
	for silo := range 4 {
		last := fmt.Sprint("z", silo)
		ops := []store.Op{put(last, store.Any)}
		for i := 1; i < s.Data().Limits().GroupOps; i++ {
			op := put(fmt.Sprint(i, "/", silo), store.Absent)
			op.Kind = store.Kind(silo % 2) // checks, then puts
			ops = append(ops, op)
		}
		r := newRival(t, url, "INSERT INTO granary_data VALUES ('"+last+"', 1, '')")
		rivals, results = append(rivals, r), append(results, r.block(s.Data(), alone(ops...)))
	}
	for table, key := range map[store.Table]string{s.Data(): "1/other", s.Control(): "1/0"} {
		_, err := store.Apply(patient(t), table, put(key, store.Absent))
		must(t, err)
	}
	for i, r := range rivals {
		r.do("ROLLBACK")
		if applied, err := results[i](); err != nil || slices.Contains(applied, false) {
			t.Fatalf("group %d was not applied: %v", i, err)
		}
	}
}

// Writers move coins among few accounts, by every way to commit. An empty
// account is absent. A deadlock is an error, and a lost lock loses or mints coins.
func TestTransfersKeepTheirSum(t *testing.T) {
	t.Parallel()
	data := mustOpen(t, newSchema(t)).Data()
	const accounts, coins = 5, 4
	holding := func(r store.Record, n int) store.Op {
		if n == 0 {
			return store.Op{Kind: store.Delete, Key: r.Key, If: r.Version}
		}
		return store.Op{Kind: store.Put, Key: r.Key, If: r.Version, Version: store.NewVersion(), Value: make([]byte, n)}
	}
	_, err := store.Apply(t.Context(), data, holding(store.Record{Key: "0"}, coins))
	must(t, err)
	errs := make([]error, 6)
	var writers sync.WaitGroup
	for w := range errs {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for i := 0; i < 200 && errs[w] == nil; i++ {
				pick := random.Perm(accounts)
				var found []store.Record
				if found, errs[w] = data.Get(t.Context(), strconv.Itoa(pick[0]), strconv.Itoa(pick[1]), strconv.Itoa(pick[2])); errs[w] != nil {
					return
				}
				from, to, moved := found[0], found[1], min(len(found[0].Value), 1)
				ops := []store.Op{holding(from, len(from.Value)-moved), holding(to, len(to.Value)+moved), check(found[2].Key, found[2].Version)}
				if i%4 == 0 {
					ops = []store.Op{holding(from, len(from.Value)), ops[2]}
				}
				_, errs[w] = store.Apply(t.Context(), data, ops[:len(ops)-random.IntN(2)]...)
			}
		})
	}
	writers.Wait()
	must(t, errors.Join(errs...))
	records, err := data.Scan(t.Context(), store.Range{Limit: accounts})
	must(t, err)
	sum := 0
	for _, r := range records {
		if sum += len(r.Value); r.Version == store.Absent {
			t.Errorf("the placeholder of %q was left behind", r.Key)
		}
	}
	if sum != coins {
		t.Fatalf("%d coins, want %d", sum, coins)
	}
}

// Eviction waits for the commit that has passed its fence, and shuts out the next.
func TestDeletingAFenceWaitsForItsCommit(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	data := mustOpen(t, url).Data()
	r := newRival(t, url, "COMMIT")
	evict := alone(store.Op{Kind: store.Delete, Key: "a", If: store.Any})
	for way, g := range fenced("a") {
		r.do(resetRows)
		r.do("BEGIN; SELECT FROM granary_data WHERE key = 'm' FOR UPDATE")
		commit := r.block(data, g)
		if _, err := data.Commit(impatient(t), evict); err == nil {
			t.Fatalf("%s: the fence was deleted under a commit", way)
		}
		r.do("COMMIT")
		_, err := data.Commit(patient(t), evict)
		must(t, err)
		landed := versionOf(t, data, "m") == g.Batches[0][0].Version
		if _, err := commit(); landed != (err == nil) {
			t.Errorf("%s: the commit returned %v; after the eviction, landed was %v", way, err, landed)
		}
		if _, err := data.Commit(patient(t), g); !errors.Is(err, store.ErrGuard) {
			t.Errorf("%s: the next commit got %v", way, err)
		}
	}
}
