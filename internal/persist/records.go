package persist

import (
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// This file gives what is not state, such as collections and indexes, the same
// shared round trips and fenced commits.

// MaxBatchOps bounds a batch, so that it fits a commit of any store.
const MaxBatchOps = groupOpsMax - 1

// Prefix starts every key of an area in this journal's cluster.
func (j *Journal) Prefix(area keyspace.Area) string { return area.Prefix(j.cluster) }

// Get reads records as they are stored. While the store is away it retries until
// ctx ends. Up to 256 keys, and [store.GetBytes], are read as of one moment.
func (j *Journal) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	records := make([]store.Record, 0, len(keys))
	for part := range slices.Chunk(keys, min(sharedReadKeys, j.limits.GroupOps/2)) {
		found, err := j.fetch(ctx, part)
		if err != nil {
			return nil, err
		}
		records = append(records, found...)
	}
	return records, nil
}

// Scan reads a range as it is stored, and retries like [Journal.Get].
func (j *Journal) Scan(ctx context.Context, r store.Range) (records []store.Record, err error) {
	err = retry(ctx, func(ctx context.Context) (err error) {
		records, err = j.table.Scan(ctx, r)
		return err
	})
	return records, err
}

// Apply commits a batch, and waits and fails as [Journal.Write] does. Its first
// operation must change its key on a condition other than [store.Any], since that
// key shows whether a commit whose reply was lost has landed. After an error the
// batch must not be changed.
func (j *Journal) Apply(batch store.Batch) error {
	w := j.writes.Get().(*write)
	w.batch = append(w.batch[:0], batch...)
	return j.await(w, func() string { return fmt.Sprintf("%d records", len(batch)) })
}
