package ordered

import (
	"context"
	"reflect"
	"testing"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// A racingTable commits a batch just before its first scan of entries.
type racingTable struct {
	store.Table
	batch store.Batch
}

func (t *racingTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if batch := t.batch; r.Reverse && batch != nil {
		t.batch = nil
		if _, err := store.Apply(ctx, t.Table, batch...); err != nil {
			return nil, err
		}
	}
	return t.Table.Scan(ctx, r)
}

func TestReadStoredSeesOneMomentOfAChangingList(t *testing.T) {
	key := headerKey(keyspace.Collections.Prefix("test"), "list")
	put := func(key string, value []byte) store.Op {
		return store.Op{Kind: store.Put, Key: key, If: store.Any, Value: value, Version: store.NewVersion()}
	}
	old, fresh := eraOf(key, 1), eraOf(key, 3)
	for name, c := range map[string]struct {
		before, meanwhile store.Batch
		want              Stored
	}{
		"cleared, half swept and used again": {
			before: store.Batch{
				put(key, header{first: 1, next: 3, count: 2, writers: []writer{{"string keys", 2}}}.encode()),
				put(old.entry(1), seal("a")), put(old.entry(2), seal("b")),
			},
			meanwhile: store.Batch{
				put(key, header{first: 3, next: 4, count: 1, sweeping: true, writers: []writer{{"string keys", 3}}}.encode()),
				{Kind: store.Delete, Key: old.entry(1), If: store.Any}, put(fresh.entry(3), seal("c")),
			},
			want: Stored{Page: Page{Entries: []Entry{{3, "c"}}}, Exists: true},
		},
		"given its first item": {
			before: store.Batch{put(key, header{first: 3, next: 3}.encode())},
			meanwhile: store.Batch{
				put(key, header{first: 3, next: 4, count: 1, writers: []writer{{"text" + itemsSuffix, 3}}}.encode()),
				put(fresh.entry(3), seal("c")),
			},
			want: Stored{Page: Page{Entries: []Entry{{3, "c"}}}, Exists: true, Items: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := &racingTable{memory.New().Data(), c.meanwhile}
			if _, err := store.Apply(t.Context(), table, c.before...); err != nil {
				t.Fatal(err)
			}
			j, stop := persist.OpenReader(table, "test")
			defer stop()
			got, err := ReadStored(t.Context(), j, "list", Span{Reverse: true, Limit: 10})
			if err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, %v; want %+v", got, err, c.want)
			}
		})
	}
}
