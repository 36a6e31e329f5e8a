// Package groupcommit lets the concurrent changes of one reentrant grain share commits.
package groupcommit

import (
	"context"
	"slices"

	"github.com/granary/granary/internal/scheduler"
)

// A Queue holds the changes that wait for a commit. Its zero value is ready.
//
// Each request adds its change and gives up the turn once, so that all those in
// line add theirs. The first to come back commits for everyone, keeping the turn,
// and the others come back to find their work done. The turn is the only lock,
// and no request depends on another's staying.
type Queue[C any] struct{ waiting []*C }

// Do returns nil once change has been settled by this request's commit function
// or another's. An error means that the change was withdrawn untouched.
//
// Commit settles one or more changes from the front of waiting, records each
// one's result in it, and returns how many. It must keep the turn, and must not
// heed ctx, which is only one caller's.
func (q *Queue[C]) Do(ctx context.Context, change *C, commit func(waiting []*C) int) error {
	q.waiting = append(q.waiting, change)
	err := scheduler.Sleep(ctx, 0)
	for {
		i := slices.Index(q.waiting, change)
		if i < 0 {
			return nil
		}
		if err != nil {
			q.waiting = slices.Delete(q.waiting, i, i+1)
			return err
		}
		q.waiting = slices.Delete(q.waiting, 0, commit(q.waiting))
	}
}
