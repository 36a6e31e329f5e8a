package collections_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// together runs the functions while a commit of first is held up, so that they
// wait in line and then form one group.
func (w *world) together(first func(), fns ...func()) {
	release := make(chan struct{})
	hold := func() { <-release }
	w.afterCommit.Store(&hold)
	var wg sync.WaitGroup
	for _, fn := range append([]func(){first}, fns...) {
		wg.Go(fn)
		synctest.Wait()
	}
	close(release)
	wg.Wait()
}

func TestConcurrentChangesShareACommit(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewDirectory[int64](w.host, "d")
		var added atomic.Int64
		fns := []func(){
			func() { equal(t, "Remove", must(d.Remove(ctx, -1)), true) },
			func() { equal(t, "Add again", must(d.Add(ctx, -1)), true) },
			func() { must(d.Add(ctx, -2)) },
			func() { equal(t, "Remove in the same group", must(d.Remove(ctx, -2)), true) },
			func() {
				fails(t, errOf(collections.NewDirectory[string](w.host, "d").Add(ctx, "")), "int64 keys", granary.ErrNotRun)
			},
		}
		for i := range int64(200) {
			fns = append(fns, func() { added.Add(int64(must(d.AddAll(ctx, i/2)))) })
		}
		w.together(func() { must(d.Add(ctx, -1)) }, fns...)
		equal(t, "commits", w.commits.Load(), 2)
		equal(t, "added", added.Load(), 100)
		equal(t, "keys", len(gather(d.All(ctx))), 101)
	})
}

func TestRemovalsOfOneValueInOneGroup(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		c := collections.NewCollection[string](w.host, "c")
		var removed atomic.Int64
		count := func(ok bool, err error) {
			if must(ok, err) {
				removed.Add(1)
			}
		}
		byValue := func() { count(c.RemoveValue(ctx, "a")) }
		w.together(func() { must(c.AddAll(ctx, "a", "b", "a")) }, func() { count(c.Remove(ctx, 1)) }, byValue, byValue, byValue)
		equal(t, "removed", removed.Load(), 2)
		equal(t, "Len", must(c.Len(ctx)), 1)
		equal(t, "records", len(w.records()), 3)
	})
}

func TestCancelledLeaderFailsNobodyElse(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewDirectory[int64](w.host, "d")
		leaving, cancel := context.WithCancel(ctx)
		var err error
		w.together(func() { must(d.Add(ctx, 1)) },
			func() { _, err = d.Add(leaving, 2) },
			func() { equal(t, "Remove", must(d.Remove(ctx, 1)), true) },
			cancel)
		equal(t, "cancelled", errors.Is(err, context.Canceled), true)
		equal(t, "Len", must(d.Len(ctx)), 0)
	})
}

func TestReadersWaitForTheAcknowledgement(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewDirectory[int64](w.host, "d")
		slow := func() { time.Sleep(time.Second) }
		w.afterCommit.Store(&slow)
		start := time.Now()
		go func() { must(d.Add(ctx, 1)) }()
		for len(gather(d.All(ctx))) == 0 {
			time.Sleep(time.Millisecond)
		}
		equal(t, "seen after the reply", time.Since(start) >= time.Second, true)
	})
}

func TestFilterSparesLookupsAndSurvivesCrashes(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d, keys := collections.NewBigDirectory[int64](w.front, "d"), numbers(27_000)
		equal(t, "added", must(d.AddAll(ctx, keys...)), len(keys))
		if n := w.lookups.Load(); n == 0 || n > 270 {
			t.Fatalf("%d look-ups; want a few false positives", n)
		}

		w.replaceHost(w.Kill)
		w.scanned.Store(0)
		equal(t, "added after a crash", must(d.AddAll(ctx, keys...)), 0)
		if n := w.scanned.Load(); n > 8192 {
			t.Fatalf("reactivation read %d records", n)
		}

		for _, r := range w.records() {
			if len(r.Value) > 1000 {
				w.overwrite(r.Key, make([]byte, len(r.Value)))
			}
		}
		w.replaceHost(w.Kill)
		equal(t, "added with damaged segments", must(d.AddAll(ctx, keys...)), 0)
	})
}

func TestClearingIsAtomicAndResumes(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewBigDirectory[int64](w.front, "d")
		must(d.AddAll(ctx, numbers(3000)...))
		must(collections.NewDirectory[int64](w.front, "e").Add(ctx, 1))
		check(d.Clear(ctx))
		equal(t, "Add", must(d.Add(ctx, 5)), true)
		time.Sleep(25 * time.Millisecond)
		w.replaceHost(w.Kill)
		equal(t, "half swept", len(w.records()) > 1000, true)
		equal(t, "keys", len(gather(d.All(ctx))), 1)
		time.Sleep(time.Second)
		equal(t, "records of two lists", len(w.records()), 6)
	})
}

func TestClearingResumesThoughNobodyUsesTheCollection(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewBigDirectory[int64](w.front, "d")
		must(d.AddAll(ctx, numbers(3000)...))
		check(d.Clear(ctx))
		w.replaceHost(w.Kill)
		equal(t, "not swept", len(w.records()) > 1000, true)
		time.Sleep(2 * time.Minute)
		equal(t, "records left", len(w.records()), 1)
		reminders := must(w.table.Scan(ctx, store.Prefix(keyspace.Reminders.Prefix("default"), 1)))
		equal(t, "reminders left", len(reminders), 0)
	})
}
