package persist

import (
	"bytes"
	"context"
	"fmt"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// A Removal deletes one stored state, if it is still as it was read.
type Removal struct {
	Op store.Op
	// Entries is the record's list of index entries, unless it is Unreadable.
	Entries    []byte
	Unreadable bool
}

// Removals returns one for each state that the store holds of a grain, whatever
// its name or condition.
func (j *Journal) Removals(ctx context.Context, id ident.GrainID) (removals []Removal, _ error) {
	prefix, err := stateKey(j.states, id, "")
	if err != nil {
		return nil, err
	}
	for r := store.Prefix(prefix, scanRecords); len(removals) < j.limits.GroupOps; {
		records, err := j.Scan(ctx, r)
		if err != nil {
			return nil, err
		}
		for _, stored := range records {
			record, damage := open(stored)
			op := store.Op{Kind: store.Delete, Key: stored.Key, If: stored.Version}
			removals = append(removals, Removal{op, bytes.Clone(record.Entries), damage != nil})
		}
		rest, more := r.Rest(records)
		if !more && len(removals) < j.limits.GroupOps {
			return removals, nil
		}
		r = rest
	}
	return nil, fmt.Errorf("it has more states than the limit of %d records in one commit", j.limits.GroupOps-1)
}

// LargestBatch returns the most operations that the store takes beside the fence.
func (j *Journal) LargestBatch() int { return j.limits.GroupOps - 1 }
