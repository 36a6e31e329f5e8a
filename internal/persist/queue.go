package persist

import (
	"container/list"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/store"
)

const (
	// The bounds on writes that are waiting or in flight.
	queuedWritesMax = 1 << 16
	queuedBytesMax  = 256 << 20

	// Past these sizes a larger commit saves little, and only keeps other
	// silos waiting. A single write may exceed them.
	groupOpsMax   = 1024
	groupBytesMax = 4 << 20

	keptBufferMax = 64 << 10
)

var errPatience = fmt.Errorf("the store has not taken the write in %v", patience)

// A write is a batch on its way to the store.
type write struct {
	// The first operation is the witness: it changes its key, on a condition
	// other than Any, so that key shows whether the batch landed.
	batch  store.Batch
	buffer []byte       // backs the values of batch
	done   chan outcome // receives once, without blocking
	timer  *time.Timer

	// The rest belongs to the queue.
	bytes     int
	place     *list.Element // nil unless waiting
	company   int           // the most writes that its group may hold
	abandoned bool          // its caller left while it was in flight
}

func newWrite() *write {
	w := &write{done: make(chan outcome, 1), timer: time.NewTimer(patience)}
	w.timer.Stop()
	return w
}

// trim lets go of what is too large to keep for reuse.
func (w *write) trim() {
	clear(w.batch)
	if cap(w.buffer) > keptBufferMax {
		w.buffer = nil
	}
}

// An outcome is what became of a write. The zero outcome is success.
type outcome struct {
	cause         error
	mayHaveLanded bool
	// again means that it did not land, and should be sent once more.
	again bool
}

// A queue passes writes from their callers to the committer, and decides the
// race between a write's outcome and its caller's patience.
type queue struct {
	groupOps, groupBytes int
	wake                 chan struct{}
	keys                 map[string]struct{} // of the group being formed

	mu            sync.Mutex
	waiting       list.List // of *write
	writes, bytes int       // waiting or in flight
	refusal       error     // why no more writes are accepted
	lastError     error     // of the store, if commits are failing
	// doubt is set while an abandoned write is in flight, and closed once
	// that write can no longer land.
	doubt chan struct{}
}

// newQueue returns a queue whose groups leave room for a guard.
func newQueue(limits store.Limits, guardBytes int) *queue {
	return &queue{
		groupOps:   min(groupOpsMax, limits.GroupOps-1),
		groupBytes: min(groupBytesMax, limits.GroupBytes-guardBytes),
		wake:       make(chan struct{}, 1),
		keys:       make(map[string]struct{}),
	}
}

func (q *queue) add(w *write) error {
	w.bytes, w.company = 0, math.MaxInt
	for i := range w.batch {
		w.bytes += len(w.batch[i].Key) + len(w.batch[i].Value)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.refusal != nil:
		return q.refusal
	case q.writes >= queuedWritesMax:
		return fmt.Errorf("%w: the silo is at its limit of %d writes waiting for the store", fault.ErrOverloaded, queuedWritesMax)
	case q.bytes+w.bytes > queuedBytesMax:
		return fmt.Errorf("%w: the silo is at its limit of %d MiB waiting for the store", fault.ErrOverloaded, queuedBytesMax>>20)
	}
	q.writes++
	q.bytes += w.bytes
	w.place = q.waiting.PushBack(w)
	if q.waiting.Len() == 1 {
		q.signal()
	}
	return nil
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// next waits for writes and appends a group of them to the empty slice group.
// It returns none once the queue refuses writes and is empty.
func (q *queue) next(group []*write) []*write {
	for {
		q.mu.Lock()
		group = q.take(group)
		ended := q.refusal != nil
		q.mu.Unlock()
		if len(group) > 0 || ended {
			return group
		}
		<-q.wake
	}
}

// take forms a group from the oldest writes, passing over any that shares a key
// with an earlier one.
func (q *queue) take(group []*write) []*write {
	clear(q.keys)
	ops, bytes, company := 0, 0, math.MaxInt
	for e := q.waiting.Front(); e != nil; {
		w := e.Value.(*write)
		e = e.Next()
		full := ops+len(w.batch) > q.groupOps || bytes+w.bytes > q.groupBytes || len(group) >= min(company, w.company)
		if full && len(group) > 0 {
			break
		}
		if !q.claim(w.batch) {
			continue
		}
		q.unlink(w)
		group = append(group, w)
		ops, bytes, company = ops+len(w.batch), bytes+w.bytes, min(company, w.company)
	}
	return group
}

// claim reserves the keys of batch in the group being formed, if all are free.
func (q *queue) claim(batch store.Batch) bool {
	for i := range batch {
		if _, taken := q.keys[batch[i].Key]; taken {
			return false
		}
	}
	for i := range batch {
		q.keys[batch[i].Key] = struct{}{}
	}
	return true
}

// resolve ends the flight of a group, none of whose writes can land any more.
//
// A write to be sent again goes to the back, in a group of half the size. If
// one write is what makes the store fail, it soon fails alone.
func (q *queue) resolve(group []*write, outcomeOf func(i int) outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, w := range group {
		if result := outcomeOf(i); result.again && !w.abandoned {
			w.company = max(1, len(group)/2)
			w.place = q.waiting.PushBack(w)
		} else {
			q.finish(w, result)
		}
	}
	if q.doubt != nil {
		close(q.doubt)
		q.doubt = nil
	}
}

// strand ends the flight of a group that may still land, for good.
func (q *queue) strand(group []*write, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.raiseDoubt()
	for _, w := range group {
		q.finish(w, outcome{cause: cause, mayHaveLanded: true})
	}
}

// giveUp returns the outcome of w for a caller that will wait no longer.
func (q *queue) giveUp(w *write) outcome {
	q.mu.Lock()
	defer q.mu.Unlock()
	cause := withLastError(errPatience, q.lastError)
	if w.place != nil {
		q.unlink(w)
		q.finish(w, outcome{cause: cause})
	}
	select {
	case result := <-w.done:
		return result
	default:
		w.abandoned = true
		q.raiseDoubt()
		return outcome{cause: cause, mayHaveLanded: true}
	}
}

func (q *queue) raiseDoubt() {
	if q.doubt == nil {
		q.doubt = make(chan struct{})
	}
}

func (q *queue) inDoubt() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.doubt
}

// report records how the latest commit ended, and returns how the one before did.
func (q *queue) report(err error) (previous error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	previous, q.lastError = q.lastError, err
	return previous
}

// close refuses new writes, and lets the committer finish the others.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusal = fault.ErrStopped
	q.signal()
}

// fail refuses new writes, and those that are waiting.
func (q *queue) fail(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusal = cause
	for q.waiting.Len() > 0 {
		w := q.waiting.Front().Value.(*write)
		q.unlink(w)
		q.finish(w, outcome{cause: cause})
	}
}

func (q *queue) unlink(w *write) {
	q.waiting.Remove(w.place)
	w.place = nil
}

func (q *queue) finish(w *write, result outcome) {
	q.writes--
	q.bytes -= w.bytes
	w.done <- result
}
