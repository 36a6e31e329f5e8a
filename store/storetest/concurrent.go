package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/granary/granary/store"
)

// together runs n calls of f at once, and ends the test if any fails.
func (t table) together(n int, f func(i int) error) {
	t.Helper()
	errs := make([]error, n)
	start := make(chan struct{})
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			<-start
			errs[i] = f(i)
		})
	}
	close(start)
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func testNoLostUpdates(t table) {
	const writers, each = 4, 15
	t.together(writers, func(int) error {
		for done := 0; done < each; {
			found, err := t.Get(t.Context(), "tally")
			if err != nil {
				return err
			}
			applied, err := store.Apply(t.Context(), t.Table, put("tally", found[0].Version, string(found[0].Value)+"|"))
			if err != nil {
				return err
			}
			if applied {
				done++
			}
		}
		return nil
	})
	if got := len(t.get("tally")[0].Value); got != writers*each {
		t.Fatalf("%d of %d updates are there", got, writers*each)
	}
}

// testNoWriteSkew has two writers each create a key on condition that the
// other's is absent. Locking only the rows that exist lets both succeed.
func testNoWriteSkew(t table) {
	for round := range 40 {
		keys := []string{fmt.Sprint(round, "a"), fmt.Sprint(round, "b")}
		t.together(2, func(i int) error {
			mine, other := put(keys[i], store.Absent, ""), check(keys[1-i], store.Absent)
			g := batch(other, mine)
			if round%2 == 0 {
				g = store.Group{Guards: []store.Op{other}, Batches: []store.Batch{{mine}}}
			}
			if _, err := t.Commit(t.Context(), g); !errors.Is(err, store.ErrGuard) {
				return err
			}
			return nil
		})
		if found := t.get(keys...); (found[0].Version == store.Absent) == (found[1].Version == store.Absent) {
			t.Fatalf("want exactly one of the two keys, got %+v", found)
		}
	}
}

// testReadsSeeWholeCommits reads many keys that are always written together.
func testReadsSeeWholeCommits(t table) {
	keys := numbered(32)
	t.commit(putAll(keys, "start"))
	finished := make(chan struct{})
	reads := []func() ([]store.Record, error){
		func() ([]store.Record, error) { return t.Get(t.Context(), keys...) },
		func() ([]store.Record, error) { return t.Scan(t.Context(), store.Range{Limit: len(keys)}) },
	}
	t.together(len(reads)+1, func(i int) (err error) {
		if i == len(reads) {
			defer close(finished)
			for round := 0; round < 50 && err == nil; round++ {
				_, err = t.Commit(t.Context(), putAll(keys, strconv.Itoa(round)))
			}
			return err
		}
		for {
			if err := allAlike(reads[i]()); err != nil {
				return err
			}
			select {
			case <-finished:
				return nil
			default:
			}
		}
	})
}

// testOppositeOrders deadlocks a back end that locks keys in the order given.
func testOppositeOrders(t table) {
	t.together(2, func(i int) (err error) {
		keys := numbered(16)
		if i == 1 {
			slices.Reverse(keys)
		}
		for round := 0; round < 20 && err == nil; round++ {
			_, err = t.Commit(t.Context(), putAll(keys, fmt.Sprint(i, round)))
		}
		return err
	})
	if err := allAlike(t.get(numbered(16)...), nil); err != nil {
		t.Fatal(err)
	}
}

func numbered(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

func putAll(keys []string, value string) (g store.Group) {
	for _, key := range keys {
		g.Batches = append(g.Batches, store.Batch{put(key, store.Any, value)})
	}
	return g
}

func allAlike(records []store.Record, err error) error {
	for _, r := range records {
		if first := records[0]; string(r.Value) != string(first.Value) {
			return fmt.Errorf("saw part of a commit: %q = %q, but %q = %q", first.Key, first.Value, r.Key, r.Value)
		}
	}
	return err
}
