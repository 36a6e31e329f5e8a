package collections_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
)

// open returns the error of reading, as a B, a collection that holds a.
func open[B, A any](ctx context.Context, w *world, a A) error {
	name := fmt.Sprintf("%T %T", a, new(B))
	id := must(collections.NewCollection[A](w.front, name).Add(ctx, a))
	return errOf(collections.NewCollection[B](w.front, name).Get(ctx, id))
}

func TestAnotherTypeIsToldFromAnotherVersion(t *testing.T) {
	type (
		order   struct{ ID, Total int }
		user    struct{ ID, Age int }
		grown   struct{ ID, Total, Tax int }
		renamed struct {
			ID, Cents int
			_         struct{} `granary:"Total,drop"`
		}
		loop *loop
	)
	first := order{1, 2}
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		wrong := collections.ErrWrongType
		fails(t, open[user](ctx, w, first), `it holds order, with the field "Total", not user, with the field "Age"`, wrong)
		fails(t, open[time.Time](ctx, w, first), "struct items, not time items", wrong)
		fails(t, open[netip.Addr](ctx, w, time.Time{}), "time items, not marshaled items", wrong)
		fails(t, open[loop](ctx, w, GetParcel(w.front, 1)), "Parcel reference items", wrong)
		check(open[*grown](ctx, w, first))
		check(open[order](ctx, w, grown{}))
		check(open[renamed](ctx, w, first))
		check(open[[]byte](ctx, w, "text"))
		check(open[granary.Immutable[string]](ctx, w, "text"))
		type order struct{ ID, Cents int }
		check(open[*order](ctx, w, first))

		must(collections.NewCollection[grown](w.front, "c").Add(ctx, grown{}))
		w.replaceHost(w.Kill)
		fails(t, errOf(collections.NewCollection[user](w.front, "c").Add(ctx, user{})), "it holds grown", wrong, granary.ErrNotRun)
	})
}

// removesWhatItReads stores two of a, adds what they read as, and removes all by value.
func removesWhatItReads[B, A any](ctx context.Context, t *testing.T, w *world, a A) {
	t.Helper()
	name := fmt.Sprintf("%T to %T", a, new(B))
	must(collections.NewCollection[A](w.front, name).AddAll(ctx, a, a))
	c := collections.NewCollection[B](w.front, name)
	b := must(c.Get(ctx, 1))
	must(c.Add(ctx, b))
	w.replaceHost(w.Stop)
	for id := range collections.ID(3) {
		equal(t, name, must(c.RemoveValue(ctx, b)), true)
		fails(t, errOf(c.Get(ctx, id+1)), "no such item")
	}
	equal(t, name, must(c.RemoveValue(ctx, b)), false)
}

func TestRemoveValueAfterAnyChangeOfType(t *testing.T) {
	type (
		one  struct{ A int }
		two  struct{ A, B int }
		swap struct{ B, A int }
		tree struct{ Kids []tree }
		bush struct {
			Kids []bush
			Age  int
		}
	)
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		removesWhatItReads[one](ctx, t, w, two{1, 2})
		removesWhatItReads[two](ctx, t, w, one{1})
		removesWhatItReads[swap](ctx, t, w, two{1, 2})
		removesWhatItReads[[]two](ctx, t, w, []one{{1}})
		removesWhatItReads[map[int]one](ctx, t, w, map[int]two{1: {1, 2}})
		removesWhatItReads[struct{ P *two }](ctx, t, w, struct{ P *one }{&one{1}})
		removesWhatItReads[struct{ A *int }](ctx, t, w, one{})
		removesWhatItReads[one](ctx, t, w, (*one)(nil))
		removesWhatItReads[bush](ctx, t, w, tree{[]tree{{}}})
		removesWhatItReads[float64](ctx, t, w, 3)
		removesWhatItReads[uint](ctx, t, w, 200)
		removesWhatItReads[[]byte](ctx, t, w, "text")
		removesWhatItReads[[3]int](ctx, t, w, [2]int{1, 2})
	})
}

func TestRemoveValueReadsOnlyWhatAnotherVersionWrote(t *testing.T) {
	type (
		one  struct{ A int }
		two  struct{ A, B int }
		swap struct{ B, A int }
	)
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		older, newer := collections.NewCollection[one](w.front, "c"), collections.NewCollection[two](w.front, "c")
		must(older.AddAll(ctx, make([]one, 300)...))
		must(newer.Add(ctx, two{1, 2}))
		must(older.AddAll(ctx, make([]one, 300)...))
		w.scanned.Store(0)
		equal(t, "with a new field", must(newer.RemoveValue(ctx, two{7, 0})), false)
		equal(t, "reordered", must(collections.NewCollection[swap](w.front, "c").RemoveValue(ctx, swap{0, 7})), false)
		equal(t, "records read", w.scanned.Load(), 0)
		equal(t, "without a field", must(older.RemoveValue(ctx, one{1})), true)
		equal(t, "records read", w.scanned.Load(), 302) // one of them twice, between two pages

		id := must(newer.Add(ctx, two{2, 0}))
		check(older.Set(ctx, id, one{3}))
		equal(t, "set by an older version", must(newer.RemoveValue(ctx, two{3, 0})), true)
	})
}

func TestRemovalsByTwoVersionsInOneGroup(t *testing.T) {
	type (
		one struct{ A int }
		two struct{ A, B int }
	)
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		older, newer := collections.NewCollection[one](w.host, "c"), collections.NewCollection[two](w.host, "c")
		must(newer.Add(ctx, two{9, 9}))
		var removed atomic.Int64
		remove := func(by func() (bool, error)) func() {
			return func() {
				for must(by()) {
					removed.Add(1)
				}
			}
		}
		byOlder := remove(func() (bool, error) { return older.RemoveValue(ctx, one{1}) })
		byNewer := remove(func() (bool, error) { return newer.RemoveValue(ctx, two{1, 0}) })
		must(older.AddAll(ctx, slices.Repeat([]one{{1}}, 200)...))
		w.together(func() { must(older.Add(ctx, one{1})) }, byOlder, byNewer, byOlder, byNewer, byNewer)
		equal(t, "removed", removed.Load(), 201)
		equal(t, "Len", must(newer.Len(ctx)), 1)
	})
}

func addArray[A any](ctx context.Context, w *world) {
	must(collections.NewCollection[A](w.front, "c").Add(ctx, *new(A)))
}

func TestManyVersionsOfAType(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		for _, add := range []func(context.Context, *world){
			addArray[[1]int], addArray[[2]int], addArray[[3]int], addArray[[4]int], addArray[[5]int],
			addArray[[6]int], addArray[[7]int], addArray[[8]int], addArray[[1]int], addArray[[10]int],
		} {
			add(ctx, w)
		}
		fails(t, errOf(collections.NewCollection[int](w.front, "c").Len(ctx)), "list items", collections.ErrWrongType)
		c := collections.NewCollection[[10]int](w.front, "c")
		for range 10 {
			equal(t, "removed", must(c.RemoveValue(ctx, [10]int{})), true)
		}
	})
}

func TestWrongTypeIsRefusedBesideACommitThatFails(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewDirectory[int64](w.host, "d")
		var refused, failed error
		w.together(func() { must(d.Add(ctx, 1)) },
			func() { failed = errOf(d.Add(ctx, 2)) },
			func() { refused = errOf(collections.NewDirectory[string](w.host, "d").Add(ctx, "")) },
			func() { header := w.records()[0]; w.overwrite(header.Key, header.Value) })
		equal(t, "a conflict", errors.Is(failed, granary.ErrConflict), true)
		fails(t, refused, "int64 keys", collections.ErrWrongType, granary.ErrNotRun)
	})
}
