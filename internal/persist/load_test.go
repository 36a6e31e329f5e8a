package persist

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// scales weigh what one Get returns, and are slow enough for loads to pile up.
type scales struct {
	store.Table
	heaviest atomic.Int64
	// loseReply fails the next commit after it has landed.
	loseReply atomic.Bool
}

func (s *scales) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	time.Sleep(time.Millisecond)
	records, err := s.Table.Get(ctx, keys...)
	var bytes int64
	for _, r := range records {
		bytes += int64(len(r.Value))
	}
	s.heaviest.Store(max(s.heaviest.Load(), bytes))
	return records, err
}

func (s *scales) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	time.Sleep(time.Millisecond)
	applied, err := s.Table.Commit(ctx, g)
	if len(g.Batches) > 2 && s.loseReply.Swap(false) {
		return nil, context.DeadlineExceeded
	}
	return applied, err
}

const largeBytes, largeRecords = 8 << 20, 6

// withLargeRecords gives test the keys of records whose first byte is their place.
func withLargeRecords(t *testing.T, test func(*testing.T, *Journal, *scales, []string)) {
	bubble.Test(t, func(t *testing.T) {
		table := &scales{Table: memory.New().Data()}
		j, err := Open(t.Context(), Config{Table: table, Cluster: cluster, Silo: ident.NewSiloID("host:1", 1)})
		must(t, err)
		defer func() { must(t, j.Close(t.Context())) }()
		var keys []string
		value := make([]byte, largeBytes)
		for i := range largeRecords {
			keys, value[0] = append(keys, strconv.Itoa(i)), byte(i)
			must(t, j.Apply(store.Batch{{Kind: store.Put, Key: keys[i], Value: value, Version: 1}}))
		}
		test(t, j, table, keys)
		if got := table.heaviest.Load(); got > store.GetBytes+largeBytes {
			t.Errorf("one read returned %d MiB", got>>20)
		}
	})
}

func TestSharedReadsAreBoundedInBytes(t *testing.T) {
	withLargeRecords(t, func(t *testing.T, j *Journal, _ *scales, keys []string) {
		var reads sync.WaitGroup
		for _, part := range [][2]int{{0, 1}, {1, 2}, {2, 4}, {0, largeRecords}, {5, 6}} {
			reads.Go(func() {
				records, err := j.Get(t.Context(), keys[part[0]:part[1]]...)
				if err != nil || len(records) != part[1]-part[0] {
					t.Errorf("keys %v: %d records, %v", part, len(records), err)
				}
				for i, r := range records {
					if len(r.Value) != largeBytes || int(r.Value[0]) != part[0]+i {
						t.Errorf("keys %v: record %d is that of key %q", part, i, r.Key)
					}
				}
			})
			synctest.Wait()
		}
		reads.Wait()
	})
}

// Small writes can have large records for witnesses.
func TestLostReplyIsSettledInBoundedReads(t *testing.T) {
	withLargeRecords(t, func(t *testing.T, j *Journal, table *scales, keys []string) {
		table.loseReply.Store(true)
		var writes sync.WaitGroup
		for i, key := range keys {
			writes.Go(func() {
				last := i == len(keys)-1
				batch := store.Batch{{Kind: store.Put, Key: key, If: 1, Version: 2}}
				if !last {
					batch = append(batch, store.Op{Key: "absent" + key, If: 1})
				}
				if err := j.Apply(batch); (err == nil) != last {
					t.Errorf("write %d: %v", i, err)
				}
			})
			synctest.Wait()
		}
		writes.Wait()
		if table.loseReply.Load() {
			t.Error("no reply was lost")
		}
	})
}
