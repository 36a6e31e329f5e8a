// Package memory is a store that lives and dies with its process, for tests
// and for trying Granary out. Silos of one process that share it form a cluster.
package memory

import (
	"bytes"
	"context"
	"sync"

	"github.com/tidwall/btree"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

// Store is a [store.Store] in memory. It has no goroutines, channels or timers,
// so it works inside and across [testing/synctest] bubbles.
type Store struct{ data, control table }

// New returns an empty store.
func New() *Store { return new(Store) }

// Data implements [store.Store].
func (s *Store) Data() store.Table { return &s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return &s.control }

// Close discards the contents. Later operations fail.
func (s *Store) Close() error {
	s.data.close()
	s.control.close()
	return nil
}

type table struct {
	mu      sync.RWMutex
	entries btree.Map[string, entry]
	closed  bool
}

type entry struct {
	value   []byte
	version store.Version
}

func (e entry) record(key string) store.Record {
	return store.Record{Key: key, Value: bytes.Clone(e.value), Version: e.version}
}

func (t *table) Limits() store.Limits { return rules.Limits() }

func (t *table) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if err := rules.CheckKeys(keys); err != nil {
		return nil, err
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	records := make([]store.Record, len(keys))
	size := 0
	for i, key := range keys {
		e, _ := t.entries.Get(key)
		records[i] = e.record(key)
		if size += len(records[i].Value); size >= store.GetBytes {
			return records[:i+1], nil
		}
	}
	return records, nil
}

func (t *table) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := rules.CheckRange(r); err != nil {
		return nil, err
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	var records []store.Record
	size := 0
	visit := func(key string, e entry) bool {
		if key < r.From || r.Before != "" && key >= r.Before {
			// A descent starts at Before itself, which is outside the range.
			return r.Reverse && key == r.Before
		}
		records = append(records, e.record(key))
		size += records[len(records)-1].Size()
		return !r.Full(len(records), size)
	}
	switch {
	case !r.Reverse:
		t.entries.Ascend(r.From, visit)
	case r.Before == "":
		t.entries.Reverse(visit)
	default:
		t.entries.Descend(r.Before, visit)
	}
	return records, nil
}

func (t *table) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if err := rules.CheckGroup(g); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	if !t.hold(g.Guards) {
		return nil, store.ErrGuard
	}
	applied := make([]bool, len(g.Batches))
	for i, batch := range g.Batches {
		if applied[i] = t.hold(batch); applied[i] {
			t.apply(batch)
		}
	}
	return applied, nil
}

// hold reports whether the conditions of all ops hold.
func (t *table) hold(ops []store.Op) bool {
	for _, op := range ops {
		if e, _ := t.entries.Get(op.Key); op.If != store.Any && op.If != e.version {
			return false
		}
	}
	return true
}

func (t *table) apply(batch store.Batch) {
	for _, op := range batch {
		switch op.Kind {
		case store.Put:
			t.entries.Set(op.Key, entry{bytes.Clone(op.Value), op.Version})
		case store.Delete:
			t.entries.Delete(op.Key)
		case store.Check:
		}
	}
}

func (t *table) usable(ctx context.Context) error {
	if t.closed {
		return store.ErrClosed
	}
	return ctx.Err()
}

func (t *table) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.entries.Clear()
}
