// Package reminder keeps durable schedules, and finds the ones that are due.
//
// A reminder is a record, found by its grain, and an entry in the timetable, found
// by shard and time. One batch changes both, on condition of the record's version.
// That condition is all that its three writers share:
//
//   - The grain's activation sets, cancels and completes it.
//   - A scanner puts off one whose tick failed, since the activation may be gone or
//     may never have come to be.
//   - An operator deletes it.
//
// A scanner only brings a hint. The activation reads the record under its turn and
// begins the tick in that same turn, so a hint that is late, early or doubled does
// nothing. The record moves on only after the tick, so a crash repeats it.
package reminder

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// MaxPerGrain bounds the reminders of one grain.
	MaxPerGrain = 200
	// MaxRemovalOps bounds the result of [Removal]. It leaves most of a batch to the
	// grain's states and index entries.
	MaxRemovalOps = 2 * MaxPerGrain

	_ = uint(persist.MaxBatchOps/2 - MaxRemovalOps)
)

// Removal returns the operations that remove every reminder of a grain, which may
// be none. The grain's activation must keep its turn from this call until it has
// committed them.
//
// They are unconditional, so no scanner or operator can make their batch conflict,
// and none of them can come first in a [persist.Journal.Apply].
func Removal(ctx context.Context, j *persist.Journal, grain ident.GrainID) ([]store.Op, error) {
	l := newLayout(j.Prefix)
	records, err := l.readGrain(ctx, j, grain)
	if err != nil {
		return nil, err
	}
	var ops []store.Op
	for _, r := range records {
		batch := l.remove(r)
		batch[0].If = store.Any // an entry that has moved meanwhile is dropped when it comes due
		ops = append(ops, batch...)
	}
	return ops, nil
}

func (l layout) readGrain(ctx context.Context, j *persist.Journal, grain ident.GrainID) ([]record, error) {
	stored, err := j.Scan(ctx, l.ofGrain(grain))
	if err != nil {
		return nil, fmt.Errorf("reading the reminders of %v: %w", grain, err)
	}
	return l.decodeAll(stored)
}
