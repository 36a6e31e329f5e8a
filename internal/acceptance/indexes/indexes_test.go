package indexes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/store/memory"
)

func quiet(c *granary.Config) { c.Logger = slog.New(slog.DiscardHandler) }

func run(t *testing.T, silos int, grains []granary.GrainType, fn func(*testing.T, *granarytest.Cluster)) {
	granarytest.Run(t, granarytest.Config{Silos: silos, Grains: grains, Configure: quiet}, fn)
}

func TestUniqueValueGoesToOneGrain(t *testing.T) {
	run(t, 3, build(byEmail), func(t *testing.T, c *granarytest.Cluster) {
		ctx, errs := t.Context(), make([]error, 30)
		var racers sync.WaitGroup
		for i := range errs {
			racers.Go(func() { errs[i] = GetItem(c.Silo(i%3), fmt.Sprint(i)).Set(ctx, Data{Email: "ada@example.com"}) })
		}
		racers.Wait()
		holders := all(t, byEmail, c.Silo(0))
		for i, err := range errs {
			if len(holders) == 1 && holders[0] == fmt.Sprint(i) {
				check(t, err)
				continue
			}
			wantError(t, err, granary.ErrDuplicate, "ada@example.com", "Item/"+holders[0])
			if d, calls, err := GetItem(c.Silo(0), fmt.Sprint(i)).Get(ctx); err != nil || d.Email != "" || calls != 1 {
				t.Fatalf("after a refused Update: %v, %d calls, %v", d, calls, err)
			}
		}
		late := GetItem(c.Silo(1), "late")
		check(t, late.Set(ctx, Data{Email: "own"}))
		wantError(t, late.Force(ctx, Data{Email: "ada@example.com"}), granary.ErrDuplicate)
		if d, _, err := late.Get(ctx); err != nil || d.Email != "own" {
			t.Fatalf("after a refused Write: %v, %v", d, err)
		}
	})
}

func TestFillingOutlivesItsSiloAndSparesActivations(t *testing.T) {
	const count = 2000
	var calls atomic.Int64
	counted := granary.NewIndex[ItemRef]("data", "int", func(d *Data) int64 { calls.Add(1); return d.Int })
	run(t, 1, build(), func(t *testing.T, c *granarytest.Cluster) {
		ctx := t.Context()
		for i := range count {
			check(t, GetItem(c.Silo(0), fmt.Sprint(i)).Set(ctx, Data{Int: int64(i)}))
		}
		c.Stop(c.Silo(0))
		first := c.Add(build(counted)...)
		time.Sleep(12 * time.Millisecond)
		if n := calls.Load(); n < 500 || n == count {
			t.Fatalf("%d are filled, not a part", n)
		}
		c.Kill(first)
		second := c.Add(build(counted)...)
		live := GetItem(second, "1999")
		_, _, err := live.Get(ctx)
		check(t, err)
		if got := len(all(t, counted, second)); got != count || calls.Load() != count {
			t.Fatalf("%d entries from %d calls of the function", got, calls.Load())
		}
		check(t, live.Set(ctx, Data{Int: -1}))
		if got := all(t, counted, second); len(got) != count || got[0] != "1999" {
			t.Fatalf("%d entries, from %s", len(got), got[0])
		}
	})
}

func TestDuplicatesInOldStateHoldUpOnlyTheirIndex(t *testing.T) {
	run(t, 1, build(), func(t *testing.T, c *granarytest.Cluster) {
		for _, key := range []string{"a", "b"} {
			check(t, GetItem(c.Silo(0), key).Set(t.Context(), Data{Email: "same"}))
		}
		c.Stop(c.Silo(0))
		s := c.Add(build(byEmail, byInt)...)
		wantError(t, failure(t, byEmail, s), granary.ErrIndexIncomplete, "same", "Item/a", "Item/b")
		check(t, failure(t, byInt, s))
		check(t, GetItem(s, "b").Set(t.Context(), Data{Email: "other"}))
		if got := all(t, byEmail, s); !slices.Equal(got, []string{"b", "a"}) {
			t.Fatal(got)
		}
	})
}

func TestMistakesFailTheStart(t *testing.T) {
	number := func(d *Data) int64 { return d.Int }
	for want, options := range map[string][]granary.HostOption{
		"another grain type":        {granary.NewIndex[OtherRef]("data", "n", number)},
		"not a generated reference": {granary.NewIndex[*ItemRef]("data", "n", number)},
		"two indexes are named":     {byInt, granary.NewIndex[ItemRef]("data", "int", number)},
		"stateless worker":          {byInt, granary.StatelessWorker(1)},
		"function is nil":           {granary.NewIndex[ItemRef, Data, int]("data", "n", nil)},
		"of type []string":          {granary.NewIndex[ItemRef]("data", "n", func(d *Data) []string { return d.Tags })},
	} {
		_, err := granary.Start(t.Context(), granary.Config{Store: memory.New(), Grains: build(options...)})
		wantError(t, err, nil, want)
	}
}

func TestIndexThatDoesNotFitTheStateNeverAnswers(t *testing.T) {
	type stranger struct{ Size int }
	for want, x := range map[string]*granary.Index[ItemRef, int]{
		"given to NewState":  granary.NewIndex[ItemRef]("date", "n", func(*Data) int { return 1 }),
		"declares it as":     granary.NewIndex[ItemRef]("data", "n", func(s *stranger) int { return s.Size }),
		"index out of range": granary.NewIndex[ItemRef]("data", "n", func(d *Data) int { return len(d.Tags[0]) }),
	} {
		run(t, 1, build(), func(t *testing.T, c *granarytest.Cluster) {
			check(t, GetItem(c.Silo(0), "a").Set(t.Context(), Data{}))
			c.Stop(c.Silo(0))
			s := c.Add(build(x)...)
			wantError(t, GetItem(s, "a").Set(t.Context(), Data{}), nil, want, "index n of Item")
			wantError(t, failure(t, x, s), granary.ErrIndexIncomplete, "cannot be filled")
		})
	}
}

func TestLimits(t *testing.T) {
	run(t, 1, build(byText, byTag), func(t *testing.T, c *granarytest.Cluster) {
		ctx, s := t.Context(), c.Silo(0)
		tags := make([]string, 500)
		for i := range tags {
			tags[i] = fmt.Sprint(i)
		}
		a := GetItem(s, "a")
		wantError(t, a.Set(ctx, Data{Tags: tags}), nil, "the limit is 500")
		wantError(t, a.Set(ctx, Data{Text: long(64<<10, "!")}), nil, "the limit is 65536")
		check(t, a.Set(ctx, Data{Tags: tags[1:]}))
		check(t, GetItem(s, "b").Set(ctx, Data{Text: long(64<<10, "")}))
		page, err := byText.List(ctx, s, "", 1)
		check(t, err)
		_, err = byTag.List(ctx, s, page.Next, 1)
		wantError(t, err, granary.ErrInvalidCursor, "another")
		_, err = byTag.List(ctx, s, "nonsense", 1)
		wantError(t, err, granary.ErrInvalidCursor)
		_, err = granary.List[ItemRef](ctx, s, "", 0)
		wantError(t, err, granary.ErrInvalidLimit)
	})
}

func TestQueryWaitsLikeACall(t *testing.T) {
	run(t, 1, build(byInt, granary.Reentrant()), func(t *testing.T, c *granarytest.Cluster) {
		ctx, a, found := t.Context(), GetItem(c.Silo(0), "a"), make(chan error)
		go func() { found <- a.Find(ctx) }()
		time.Sleep(time.Second)
		began := time.Now()
		if _, _, err := a.Get(ctx); err != nil || time.Since(began) > 0 {
			t.Errorf("the query kept the turn for %v: %v", time.Since(began), err)
		}
		wantError(t, <-found, granary.ErrIndexIncomplete, "hosts Item without it")

		front := c.AddCaller()
		c.Isolate(front)
		if err := failure(t, byInt, front); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("without a store: %v", err)
		}
		c.Heal()
		time.Sleep(time.Minute)
		check(t, failure(t, byInt, front))
		c.Stop(front)
		wantError(t, failure(t, byInt, front), granary.ErrStopped)
	})
}
