package collections_test

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/store/sqlite"
)

func holdsKeys[K granary.Key](ctx context.Context, t *testing.T, w *world, keys ...K) {
	name := fmt.Sprintf("%T", keys)
	d := collections.NewDirectory[K](w.front, name+strings.Repeat("\xff", 512-len(name)))
	equal(t, name, must(d.AddAll(ctx, keys...)), len(keys))
	slices.Reverse(keys)
	equal(t, name, slices.Equal(gather(d.All(ctx)), keys), true)
}

func TestEveryKindOfKey(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		long := strings.Repeat("\x00", 1024)
		holdsKeys(ctx, t, w, "", "a", "A", "007", "7", "\xff", long)
		holdsKeys[int64](ctx, t, w, 0, -1, 1<<63-1)
		holdsKeys(ctx, t, w, granary.UUID{}, granary.UUID{1})
		holdsKeys(ctx, t, w, granary.Compound[int64]{}, granary.Compound[int64]{ID: -1, Ext: "+"})
		holdsKeys(ctx, t, w, granary.Compound[granary.UUID]{Ext: long})
	})
}

func TestRefusals(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		notRun := granary.ErrNotRun
		d := collections.NewDirectory[int64](w.front, "d")
		must(d.AddAll(ctx, numbers(collections.MaxDirectoryLen-1)...))
		fails(t, errOf(d.AddAll(ctx, -1, -2)), "BigDirectory", collections.ErrFull, notRun)
		equal(t, "the last place", must(d.Add(ctx, -1)), true)
		equal(t, "a present key", must(d.Add(ctx, 5)), false)
		equal(t, "as a BigDirectory", must(collections.NewBigDirectory[int64](w.front, "d").AddAll(ctx, 5, -2)), 1)

		words, c := collections.NewDirectory[string](w.front, "d"), collections.NewCollection[string](w.front, "c")
		must(c.AddAll(ctx, "a", "b"))
		fails(t, errOf(words.Add(ctx, "5")), "holds int64 keys, not string keys", collections.ErrWrongType, notRun)
		fails(t, errOf(words.Contains(ctx, "5")), "int64 keys", collections.ErrWrongType)
		fails(t, errOf(collections.NewCollection[int64](w.front, "d").Len(ctx)), "int64 keys", collections.ErrWrongType)
		fails(t, collections.NewCollection[int](w.front, "c").Clear(ctx), "string items", collections.ErrWrongType, notRun)
		fails(t, errOf(words.Add(ctx, strings.Repeat("k", 1025))), "1024", notRun)
		fails(t, errOf(c.AddAll(ctx, "c", strings.Repeat("v", collections.MaxItemBytes))), "the limit is", notRun)
		fails(t, errOf(collections.NewCollection[chan int](w.front, "x").Add(ctx, nil)), "chan", notRun)
		fails(t, errOf(collections.NewDirectory[int64](w.front, strings.Repeat("n", 513)).Len(ctx)), "512", notRun)

		next := must(c.Page(ctx, collections.Latest, "", 1)).Next
		fails(t, errOf(d.Keys(ctx, next, 1)), "another collection", collections.ErrInvalidCursor)
		fails(t, errOf(c.Page(ctx, collections.Earliest, next, 1)), "another collection", collections.ErrInvalidCursor)
		for _, bad := range []string{"!", "AAAA", next[1:], next[:len(next)-1], next[:14] + "_" + next[15:]} {
			fails(t, errOf(c.Page(ctx, collections.Latest, bad, 1)), "malformed", collections.ErrInvalidCursor)
		}
		fails(t, errOf(d.Keys(ctx, "", 0)), "1000", collections.ErrInvalidLimit)
		fails(t, errOf(d.Keys(ctx, "", 1001)), "1000", collections.ErrInvalidLimit)
		fails(t, errOf(c.Page(ctx, 7, "", 1)), "Order(7)")
		equal(t, "Len", must(c.Len(ctx)), 2)
	})
}

func TestPagesOutliveChangesAndCrashes(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewBigDirectory[int64](w.front, "d")
		must(d.AddAll(ctx, numbers(9)...))
		var got []int64
		for page := must(d.Keys(ctx, "", 3)); ; page = must(d.Keys(ctx, page.Next, 3)) {
			if got = append(got, page.Content...); page.Next == "" {
				break
			}
			equal(t, "cursor in a URL", url.QueryEscape(page.Next), page.Next)
			must(d.Remove(ctx, got[len(got)-1]))
			must(d.Add(ctx, int64(100+len(got))))
			w.replaceHost(w.Kill)
		}
		equal(t, "keys", fmt.Sprint(got), "[8 7 6 5 4 3 2 1 0]")
	})
}

func TestCursor(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		c := collections.NewCollection[string](w.front, "c")
		ids := must(c.AddAll(ctx, "a", "b", "c", "d"))
		moves := func(r *collections.Cursor[string], want string) {
			t.Helper()
			id, _, err := r.Peek(ctx)
			equal(t, "moved", must(r.MoveNext(ctx)), true)
			equal(t, "Current", r.Current(), collections.Item[string]{ID: must(id, err), Value: want})
		}
		r, other := c.Cursor(collections.Latest), c.Cursor(collections.Earliest)
		moves(r, "d")
		moves(other, "a")
		check(r.Skip(ctx, ids[1]))
		must(c.Remove(ctx, ids[1]))
		fails(t, other.Skip(ctx, ids[1]), "no such item", collections.ErrNotFound)
		r.SetOrder(collections.Earliest)
		moves(r, "c")
		check(other.Resume(r.Position()))
		moves(other, "d")
		equal(t, "past the end", must(other.MoveNext(ctx)), false)
		must(c.Add(ctx, "e"))
		moves(other, "e")
		r.Reset()
		moves(r, "a")
	})
}

func TestLargeItemsComeInShortPages(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		c := collections.NewCollection[string](w.front, "c")
		must(c.AddAll(ctx, slices.Repeat([]string{strings.Repeat("v", 1_000_000)}, 20)...))
		equal(t, "first page", len(must(c.Page(ctx, collections.Latest, "", 1000)).Content), 5)
		equal(t, "records read", w.scanned.Load(), 9)
		equal(t, "all", len(gather(c.All(ctx, collections.Latest))), 20)
	})
}

func TestItemTypesMayChange(t *testing.T) {
	type before struct {
		Name string
		Tags map[int]int
	}
	type after struct {
		Owner ParcelRef
		Tags  map[int]int
		Size  struct{ Grams int }
		Name  string
	}
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		older, newer := collections.NewCollection[before](w.front, "c"), collections.NewCollection[*after](w.front, "c")
		tags := map[int]int{}
		for i := range 50 {
			tags[i] = i
		}
		must(older.AddAll(ctx, before{"a", tags}, before{"b", map[int]int{1: 0}}))
		equal(t, "another map", must(older.RemoveValue(ctx, before{"b", map[int]int{}})), false)
		equal(t, "an older item", must(newer.RemoveValue(ctx, &after{Name: "a", Tags: tags})), true)

		id := must(newer.Add(ctx, &after{Name: "c", Owner: GetParcel(w.front, 9)}))
		check(older.Set(ctx, id, before{Name: "d"}))
		got := must(newer.Get(ctx, id))
		equal(t, "name", got.Name, "d")
		equal(t, "kept reference", must(got.Owner.GetState(ctx)), 9)
	})
}

func TestDamageIsNeverReadAsEmpty(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d := collections.NewDirectory[string](w.front, "d")
		must(d.Add(ctx, "a"))
		records := w.records() // the header, the entry and the member
		for _, r := range records {
			r.Value[len(r.Value)-1]++
		}
		w.overwrite(records[1].Key, records[1].Value)
		fails(t, errOf(d.Keys(ctx, "", 1)), "damaged")
		w.overwrite(records[2].Key, records[2].Value)
		fails(t, errOf(d.Contains(ctx, "a")), "damaged")
		fails(t, errOf(d.Remove(ctx, "a")), "damaged", granary.ErrNotRun)
		for _, header := range [][]byte{records[0].Value, nil} {
			w.overwrite(records[0].Key, header)
			w.replaceHost(w.Stop)
			fails(t, errOf(d.Len(ctx)), "damaged")
		}
	})
}

func BenchmarkAddFrom256Callers(b *testing.B) {
	ctx := b.Context()
	db := must(sqlite.Open(ctx, filepath.Join(b.TempDir(), "db")))
	defer func() { check(db.Close()) }()
	silo := must(granary.Start(ctx, granary.Config{Store: db, Grains: collections.Grains()}))
	defer func() { check(silo.Stop(ctx)) }()
	d, c := collections.NewBigDirectory[int64](silo, "d"), collections.NewCollection[int64](silo, "c")
	var next atomic.Int64
	for name, add := range map[string]func(int64){
		"BigDirectory": func(n int64) { must(d.Add(ctx, n)) },
		"Collection":   func(n int64) { must(c.Add(ctx, n)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(max(1, 256/runtime.GOMAXPROCS(0)))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					add(next.Add(1))
				}
			})
		})
	}
}
