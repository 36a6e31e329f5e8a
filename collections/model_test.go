package collections_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/granarytest"
)

func (w *world) sometimesRestart(r *rand.Rand) {
	switch r.IntN(120) {
	case 0:
		w.replaceHost(w.Kill)
	case 1:
		w.replaceHost(w.Stop)
	}
}

func TestDirectoryAgainstASlice(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		r := rand.New(rand.NewPCG(w.Seed(), 1))
		d := collections.NewBigDirectory[int64](w.front, "d")
		var model []int64 // latest first
		add := func(keys ...int64) (added int) {
			for _, key := range keys {
				if !slices.Contains(model, key) {
					model, added = slices.Insert(model, 0, key), added+1
				}
			}
			return added
		}
		for range 1500 {
			w.sometimesRestart(r)
			key := r.Int64N(40)
			present := slices.Contains(model, key)
			switch n := r.IntN(100); {
			case n < 30:
				equal(t, "Add", must(d.Add(ctx, key)), add(key) == 1)
			case n < 40:
				keys := []int64{key, r.Int64N(40), key}
				equal(t, "AddAll", must(d.AddAll(ctx, keys...)), add(keys...))
			case n < 70:
				equal(t, "Remove", must(d.Remove(ctx, key)), present)
				model = slices.DeleteFunc(model, func(k int64) bool { return k == key })
			case n < 99:
				equal(t, "Contains", must(d.Contains(ctx, key)), present)
			default:
				check(d.Clear(ctx))
				model = nil
			}
			equal(t, "Len", must(d.Len(ctx)), int64(len(model)))
			if got := gather(d.All(ctx)); !slices.Equal(got, model) {
				t.Fatalf("got %v, want %v", got, model)
			}
		}
	})
}

func TestCollectionAgainstASlice(t *testing.T) {
	type item = collections.Item[int]
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		r := rand.New(rand.NewPCG(w.Seed(), 2))
		c := collections.NewCollection[int](w.front, "c")
		var model []item
		var last collections.ID
		remove := func(i int) bool {
			if i >= 0 {
				model = slices.Delete(model, i, i+1)
			}
			return i >= 0
		}
		for range 1500 {
			w.sometimesRestart(r)
			value, id := r.IntN(12), last+1-collections.ID(r.Uint64N(uint64(min(last, 20)+1)))
			at := slices.IndexFunc(model, func(it item) bool { return it.ID == id })
			switch n := r.IntN(100); {
			case n < 40:
				last++
				equal(t, "Add", must(c.Add(ctx, value)), last)
				model = append(model, item{ID: last, Value: value})
			case n < 55:
				equal(t, "Remove", must(c.Remove(ctx, id)), remove(at))
			case n < 70:
				equal(t, "RemoveValue", must(c.RemoveValue(ctx, value)), remove(slices.IndexFunc(model, func(it item) bool { return it.Value == value })))
			case n < 85 && at < 0:
				fails(t, c.Set(ctx, id, value), "no such item", collections.ErrNotFound, granary.ErrNotRun)
				fails(t, errOf(c.Get(ctx, id)), "no such item", collections.ErrNotFound)
			case n < 85:
				check(c.Set(ctx, id, value))
				model[at].Value = value
				equal(t, "Get", must(c.Get(ctx, id)), value)
			case n < 99:
				var previous, next item
				for _, it := range model {
					if it.ID < id {
						previous = it
					} else if it.ID > id && next.ID == 0 {
						next = it
					}
				}
				got, ok, err := c.Previous(ctx, id)
				equal(t, "Previous", must(got, err) == previous && ok == (previous.ID != 0), true)
				got, ok, err = c.Next(ctx, id)
				equal(t, "Next", must(got, err) == next && ok == (next.ID != 0), true)
			default:
				check(c.Clear(ctx))
				model = nil
			}
			equal(t, "Len", must(c.Len(ctx)), int64(len(model)))
			order := collections.Order(r.IntN(2))
			got := gather(c.Items(ctx, order))
			if order == collections.Latest {
				slices.Reverse(got)
			}
			if !slices.Equal(got, model) {
				t.Fatalf("got %v, want %v", got, model)
			}
		}
	})
}

func TestErrorsTellTheTruthUnderFaults(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		c := collections.NewCollection[int](w.front, "c")
		d := collections.NewBigDirectory[int64](w.front, "d")
		const writers, each = 16, 40
		var errs [writers * each]error
		w.Shake(granarytest.Faults{NetworkDelay: 20 * time.Millisecond, DisconnectEvery: 3 * time.Second, StoreFaults: 0.1, LongestStall: 2 * time.Second})
		var wg sync.WaitGroup
		for writer := range writers {
			wg.Go(func() {
				for i := writer * each; i < (writer+1)*each; i++ {
					ctx, cancel := context.WithTimeout(ctx, time.Duration(1+i%7)*300*time.Millisecond)
					_, errs[i] = c.Add(ctx, i)
					_, _ = d.Add(ctx, int64(i%100))
					cancel()
				}
			})
		}
		time.Sleep(time.Second)
		w.Kill(w.host)
		w.Heal()
		w.host = w.Add()
		w.Shake(granarytest.Faults{NetworkDelay: 20 * time.Millisecond, StoreFaults: 0.1, LongestStall: 2 * time.Second})
		wg.Wait()
		w.Heal()
		time.Sleep(time.Minute)

		values, stored := gather(c.All(ctx, collections.Earliest)), map[int]int{}
		for _, v := range values {
			stored[v]++
		}
		for i, err := range errs {
			notRun := errors.Is(err, granary.ErrNotRun)
			if stored[i] > 1 || err == nil && stored[i] == 0 || notRun && stored[i] > 0 || err != nil && notRun == errors.Is(err, granary.ErrUnknownOutcome) {
				t.Fatalf("%d is stored %d times after %v", i, stored[i], err)
			}
		}
		equal(t, "Len", must(c.Len(ctx)), int64(len(values)))
		keys := slices.Sorted(slices.Values(gather(d.All(ctx))))
		equal(t, "keys", must(d.Len(ctx)), int64(len(keys)))
		equal(t, "distinct keys", len(slices.Compact(slices.Clone(keys))), len(keys))
	})
}
