// Package erase deletes a grain: its states, their index entries and its
// reminders, in one commit. It needs none of the grain's Go types.
package erase

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/store"
)

const (
	// patience bounds the reads of a deletion that has the grain's turn.
	patience = 30 * time.Second
	// attemptsMax lets a deletion outlast the filling of every index of its type.
	attemptsMax = 128
)

// Method deletes a grain from outside. It is not repeated by the runtime, since a
// second attempt could take what was written after the first.
var Method = router.NewBuiltin("delete", router.Traits{}, func(_ context.Context, a *catalog.Activation, _ struct{}) (bool, error) {
	return Active(a)
})

// Active deletes the grain whose turn the caller has, and reports whether the store
// held anything of it.
func Active(a *catalog.Activation) (found bool, err error) {
	err = a.Delete(func(j *persist.Journal, id ident.GrainID) (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		found, err = erasure{j, id, a.Indexes(), j.Apply}.run(ctx)
		return err
	})
	return found && err == nil, err
}

// Unhosted is [Active] on a store's data table, for a grain whose type no running
// silo hosts. The caller must see to that: an activation would not hear of it.
// After an error it can be repeated.
func Unhosted(ctx context.Context, data store.Table, cluster string, id ident.GrainID) (found bool, err error) {
	if err := ident.CheckName(cluster); err != nil {
		return false, fmt.Errorf("deleting %v: the cluster: %w", id, err)
	}
	if err := ident.CheckName(id.Type); err != nil {
		return false, fmt.Errorf("deleting %v: its type: %w", id, err)
	}
	j, stop := persist.OpenReader(data, cluster)
	defer stop()
	return erasure{journal: j, id: id, commit: func(batch store.Batch) error {
		applied, err := store.Apply(ctx, data, batch...)
		if err == nil && !applied {
			return fault.ErrConflict
		}
		return err
	}}.run(ctx)
}

type erasure struct {
	journal *persist.Journal
	id      ident.GrainID
	indexes []*index.Hosted
	commit  func(store.Batch) error
}

// run starts over after a conflict, which means that a filler or a scanner of
// reminders has rewritten a record since it was read.
func (e erasure) run(ctx context.Context) (found bool, _ error) {
	for range attemptsMax {
		batch, hasState, err := e.plan(ctx)
		if err != nil {
			return false, fault.NotRun("deleting %v: %w", e.id, err)
		}
		if len(batch) == 0 {
			return found, nil
		}
		found = true
		switch err := e.commit(batch); {
		case err == nil && hasState:
			return true, nil
		case err == nil:
			// An operator too can remove a reminder, so after a lost reply its absence
			// is no proof. The next plan is.
		case !errors.Is(err, fault.ErrConflict):
			return false, fmt.Errorf("deleting %v: %w", e.id, err)
		}
	}
	return false, fault.Unknown("deleting %v: %w: its records keep changing", e.id, fault.ErrConflict)
}

func (e erasure) plan(ctx context.Context) (batch store.Batch, hasState bool, _ error) {
	states, err := e.journal.Removals(ctx, e.id)
	if err != nil {
		return nil, false, err
	}
	entries, err := index.Removal(ctx, e.journal, e.id, states, e.indexes)
	if err != nil {
		return nil, false, err
	}
	reminders, err := reminder.Removal(ctx, e.journal, e.id)
	if err != nil {
		return nil, false, err
	}
	for _, s := range states {
		batch = append(batch, s.Op)
	}
	batch = append(append(batch, entries...), reminders...)
	if limit := e.journal.LargestBatch(); len(batch) > limit {
		return nil, false, fmt.Errorf("it has %d records with its index entries and reminders, and the limit of one commit is %d; clear some states first", len(batch), limit)
	}
	if len(batch) > 0 && len(states) == 0 { // a journal needs a first operation with a condition
		witness, err := e.journal.Get(ctx, batch[0].Key)
		if err != nil {
			return nil, false, err
		}
		batch[0].If = witness[0].Version
	}
	return batch, len(states) > 0, nil
}
