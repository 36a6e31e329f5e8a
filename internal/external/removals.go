package external

import (
	"context"
	"errors"
	"sync"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

const (
	// maxRemovals bounds the queue. An entry that is not removed sends callers
	// to this silo, which registers the grain again.
	maxRemovals = 1 << 18
	// maxWorkers is high enough for a directory to group its commits.
	maxWorkers = 64
)

// A removal deletes this silo's entry with the given token.
type removal struct {
	id    ident.GrainID
	token uint64
	// unsure follows a failed registration: any lower token may be there instead.
	unsure bool
}

type removals struct {
	mu      sync.Mutex
	queue   []removal
	workers int
	idle    chan struct{} // closed when the last worker ends
	tasks   sync.WaitGroup

	warnDropped, warnFailed sync.Once
}

func (r *Registry) remove(m removal) {
	if !r.enqueue(m) {
		r.removals.warnDropped.Do(func() {
			r.cfg.Logger.Warn("too many directory entries await removal; some will stay until reused", "limit", maxRemovals)
		})
	}
}

func (r *Registry) enqueue(m removal) (fits bool) {
	q := &r.removals
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.ctx.Err() != nil {
		return true
	}
	if len(q.queue) == maxRemovals {
		return false
	}
	q.queue = append(q.queue, m)
	if q.workers == 0 {
		q.idle = make(chan struct{})
	}
	if q.workers < maxWorkers {
		q.workers++
		q.tasks.Go(r.work)
	}
	return true
}

// dequeue returns the oldest removal. After false the worker must end.
func (r *Registry) dequeue() (m removal, ok bool) {
	q := &r.removals
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queue) > 0 && r.ctx.Err() == nil {
		m, q.queue = q.queue[0], q.queue[1:]
		return m, true
	}
	q.queue = nil
	if q.workers--; q.workers == 0 {
		close(q.idle)
	}
	return m, false
}

func (r *Registry) work() {
	for m, ok := r.dequeue(); ok; m, ok = r.dequeue() {
		err := r.retry(r.ctx, m.id, func(ctx context.Context) error { return r.erase(ctx, m) })
		if err == nil || r.ctx.Err() != nil || errors.Is(err, fault.ErrPanic) {
			continue
		}
		r.removals.warnFailed.Do(func() { r.cfg.Logger.Warn("removing a directory entry failed; retrying", "error", err) })
		r.remove(m) // behind the others, so that it holds none up
	}
}

func (r *Registry) erase(ctx context.Context, m removal) error {
	old := r.entry(m.token)
	if m.unsure {
		held, err := r.get(ctx, m.id)
		if err != nil || held.Silo != old.Silo || held.Token > old.Token {
			return err
		}
		old = held
	}
	_, err := r.swap(ctx, m.id, old, public.Entry{})
	return err
}

// Flush waits until no removal is queued or under way.
func (r *Registry) Flush(ctx context.Context) error {
	r.removals.mu.Lock()
	busy, idle := r.removals.workers > 0, r.removals.idle
	r.removals.mu.Unlock()
	if busy {
		select {
		case <-idle:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if r.ctx.Err() != nil {
		return fault.ErrStopped
	}
	return nil
}
