package sim

import (
	"context"

	"github.com/granary/granary/store"
)

// Load is what has reached the shared store by one path, in both tables.
type Load struct {
	Reads, Scans, Commits int
	// Records counts the keys asked for, the records that scans returned, and the
	// operations of commits, applied or not. Bytes is their keys and values.
	Records, Bytes int
}

// Load returns the path's load since it was made.
func (s *Store) Load() (load Load) {
	s.locked(func() { load = s.load })
	return load
}

// A countedTable adds each operation to its path's load.
type countedTable struct {
	store.Table
	path *Store
}

func (t countedTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	records, err := t.Table.Get(ctx, keys...)
	t.count(&t.path.load.Reads, records)
	return records, err
}

func (t countedTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := t.Table.Scan(ctx, r)
	t.count(&t.path.load.Scans, records)
	return records, err
}

func (t countedTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	var records []store.Record
	for _, batch := range g.Batches {
		for _, op := range batch {
			records = append(records, store.Record{Key: op.Key, Value: op.Value})
		}
	}
	t.count(&t.path.load.Commits, records)
	return t.Table.Commit(ctx, g)
}

func (t countedTable) count(requests *int, records []store.Record) {
	t.path.locked(func() {
		*requests++
		t.path.load.Records += len(records)
		for _, r := range records {
			t.path.load.Bytes += len(r.Key) + len(r.Value)
		}
	})
}
