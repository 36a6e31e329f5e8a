package storetest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/granary/granary/store"
)

// A model is a table at its plainest.
type model map[string]store.Record

func (m model) hold(ops []store.Op) bool {
	return !slices.ContainsFunc(ops, func(op store.Op) bool { return op.If != store.Any && op.If != m[op.Key].Version })
}

func (m model) commit(g store.Group) (applied []bool, err error) {
	if !m.hold(g.Guards) {
		return nil, store.ErrGuard
	}
	for _, ops := range g.Batches {
		held := m.hold(ops)
		applied = append(applied, held)
		for _, op := range ops {
			if held && op.Kind == store.Put {
				m[op.Key] = written(op)
			} else if held && op.Kind == store.Delete {
				delete(m, op.Key)
			}
		}
	}
	return applied, nil
}

func (m model) scan(r store.Range) (records []store.Record) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if key >= r.From && (r.Before == "" || key < r.Before) {
			records = append(records, m[key])
		}
	}
	if r.Reverse {
		slices.Reverse(records)
	}
	for i, size := 0, 0; i < len(records); i++ {
		if size += len(records[i].Key) + len(records[i].Value); i+1 == r.Limit || r.Bytes > 0 && size >= r.Bytes {
			return records[:i+1]
		}
	}
	return records
}

// randomGroup returns a valid group over keys, most of whose conditions hold.
func (m model) randomGroup(random *rand.Rand, keys []string) (g store.Group) {
	unused := random.Perm(len(keys))
	next := func(kind store.Kind) store.Op {
		key := keys[unused[0]]
		unused = unused[1:]
		current := m[key].Version
		conditions := []store.Version{current, current, current, current, store.Any, store.Any, store.Absent, current + 1}
		op := store.Op{Kind: kind, Key: key, If: conditions[random.IntN(len(conditions))]}
		if kind == store.Put {
			op = put(key, op.If, strings.Repeat(fmt.Sprint(random.Int()), random.IntN(1<<random.IntN(10))))
		}
		return op
	}
	for range random.IntN(2) {
		g.Guards = append(g.Guards, next(store.Check))
	}
	kinds := []store.Kind{store.Check, store.Put, store.Put, store.Delete}
	for range 1 + random.IntN(4) {
		var ops store.Batch
		for range 1 + random.IntN(3) {
			ops = append(ops, next(kinds[random.IntN(len(kinds))]))
		}
		g.Batches = append(g.Batches, ops)
	}
	return g
}

func testModel(t table) {
	random := rand.New(rand.NewPCG(1, 2))
	var keys []string
	for _, first := range []string{"", "a", "B", "\x80"} {
		for _, rest := range []string{"", "\x00", "\x00\x00", "0", "\xff"} {
			keys = append(keys, first+rest)
		}
	}
	anyKey := func() string { return keys[random.IntN(len(keys))] }
	m := model{}
	for step := range 300 {
		g := m.randomGroup(random, keys)
		got, err := t.Commit(t.Context(), g)
		if want, wantErr := m.commit(g); !errors.Is(err, wantErr) || err == nil && !slices.Equal(got, want) {
			t.Fatalf("step %d: Commit = %v, %v; want %v, %v", step, got, err, want, wantErr)
		}
		r := store.Range{From: anyKey(), Before: anyKey(), Reverse: random.IntN(2) == 0, Limit: 1 + random.IntN(len(keys))}
		r.Bytes = random.IntN(1 << random.IntN(14))
		t.equal(fmt.Sprintf("step %d: Scan(%#v)", step, r), t.scan(r), m.scan(r))
		key := anyKey()
		t.expect(store.Record{Key: key, Value: m[key].Value, Version: m[key].Version})
	}
	t.expectOnly(m.scan(store.Range{Limit: len(keys)})...)
}
