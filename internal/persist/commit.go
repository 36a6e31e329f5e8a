package persist

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/store"
)

var errConflict = fmt.Errorf("%w: the stored record is not the one that this activation read", fault.ErrConflict)

// commitLoop commits group after group until the journal is fenced, or it or the
// store is closed.
func (j *Journal) commitLoop() {
	defer close(j.committed)
	var (
		group   []*write
		request = store.Group{Guards: make([]store.Op, 1)}
		pause   backoff
	)
	for j.running.Err() == nil {
		if group = j.queue.next(group[:0]); len(group) == 0 {
			return
		}
		request.Guards[0] = j.fence.guard()
		request.Batches = request.Batches[:0]
		for _, w := range group {
			request.Batches = append(request.Batches, w.batch)
		}
		healthy := j.commit(group, request)
		clear(group)
		clear(request.Batches)
		if healthy {
			pause = backoff{}
		} else {
			pause.wait(j.running)
		}
	}
	j.queue.fail(fault.ErrStopped)
}

// commit sends one group and sees it to its end. It reports whether the store
// gave a plain answer.
func (j *Journal) commit(group []*write, request store.Group) bool {
	var applied []bool
	err := attempt(j.running, func(ctx context.Context) (err error) {
		applied, err = j.table.Commit(ctx, request)
		return err
	})
	switch {
	case err == nil:
		if j.queue.report(nil) != nil {
			j.log.Info("the store takes writes again")
		}
		j.queue.resolve(group, func(i int) outcome {
			if !applied[i] {
				return outcome{cause: errConflict}
			}
			return outcome{}
		})
	case errors.Is(err, store.ErrGuard):
		j.queue.fail(ErrFenced)
		j.queue.resolve(group, func(int) outcome { return outcome{cause: ErrFenced} })
	case errors.Is(err, store.ErrClosed):
		j.queue.fail(err)
		j.queue.resolve(group, func(int) outcome { return outcome{cause: err} })
	case errors.Is(err, store.ErrInvalid):
		j.queue.resolve(group, func(int) outcome { return outcome{cause: err, again: len(group) > 1} })
	default:
		if j.queue.report(err) == nil && j.running.Err() == nil {
			j.log.Warn("a commit failed; writes wait for the store", "error", err)
		}
		j.settle(group)
		return false
	}
	return true
}

// settle finds out which writes of a failed commit landed.
func (j *Journal) settle(group []*write) {
	keys := make([]string, len(group))
	for i, w := range group {
		keys[i] = w.batch[0].Key
	}
	versions, intact, err := j.fence.replaceAndRead(j.running, keys)
	if err != nil {
		// No group may follow: its outcome would lift the doubt about this one.
		j.queue.fail(fault.ErrStopped)
		j.queue.strand(group, fmt.Errorf("%w before the store answered", fault.ErrStopped))
		return
	}
	if !intact {
		j.queue.fail(ErrFenced)
	}
	j.queue.resolve(group, func(i int) outcome { return judge(group[i].batch[0], versions[i], intact) })
}

// judge says what became of a write that can no longer land, from the version
// found at its witness's key.
//
// A version is never used twice, so finding the one written, or the one read,
// is proof. Absence is proof only while the fence is intact: after that, a
// successor may have loaded the key and cleared it. Any other version proves
// nothing, since it may have replaced ours.
func judge(witness store.Op, found store.Version, intact bool) outcome {
	written := witness.Version
	if witness.Kind == store.Delete {
		written = store.Absent
	}
	proof := intact || found != store.Absent
	switch {
	case proof && found == written:
		return outcome{}
	case proof && found == witness.If:
		return outcome{cause: ErrFenced, again: intact}
	case intact:
		return outcome{cause: errConflict, mayHaveLanded: true}
	default:
		return outcome{cause: ErrFenced, mayHaveLanded: true}
	}
}
