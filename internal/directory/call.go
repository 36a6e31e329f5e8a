package directory

import (
	"context"
	"sync/atomic"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

// maxRemovals bounds the unregistrations under way. One more is dropped, which
// costs its entry's memory and nothing else: callers come to this silo, and it
// registers the grain again.
const maxRemovals = 1 << 20

// A call is an operation on its way to the entry's owner. One goroutine holds
// it at a time, and its holder turns an abandoned registration into a removal,
// so that the removal cannot overtake what it undoes.
type call struct {
	op
	position uint64
	// done receives the outcome. A removal has none.
	done chan outcome
	// decided is set by whoever comes first: the holder with an outcome, or the
	// caller giving up.
	decided atomic.Bool
}

type outcome struct {
	result
	view uint64
	err  error
}

// resolve performs a lookup or a registration, and returns the grain's host and
// the view in which its owner said so. The host is a member, or zero.
func (d *Directory) resolve(ctx context.Context, o op, position uint64) outcome {
	if view, r := d.applyHere(&o, position); r.Served {
		return outcome{result: r, view: view}
	}
	for {
		out := d.submit(ctx, o, position)
		if out.err == nil && !out.Host.IsZero() && !d.epoch.Load().alive(out.Host) {
			// A silo from a newer view is unknown, not dead.
			if out.err = d.catchUp(ctx, out.view); out.err == nil && !d.epoch.Load().alive(out.Host) {
				continue
			}
		}
		if out.err != nil {
			return failure(o.Grain, out.err)
		}
		return out
	}
}

func failure(id ident.GrainID, cause error) outcome {
	return outcome{err: fault.NotRun("directory entry of %v: %w", id, cause)}
}

// applyHere performs o if its range is open on this silo.
func (d *Directory) applyHere(o *op, position uint64) (view uint64, r result) {
	view = d.epoch.Load().view
	return view, d.apply(view, d.self, o, position)
}

func (d *Directory) submit(ctx context.Context, o op, position uint64) outcome {
	if err := d.catchUp(ctx, 0); err != nil {
		return outcome{err: err}
	}
	c := &call{op: o, position: position, done: make(chan outcome, 1)}
	done := c.done
	d.dispatch(c)
	select {
	case out := <-done:
		return out
	case <-d.ctx.Done():
		return outcome{err: fault.ErrStopped}
	case <-ctx.Done():
	}
	// From here until its holder lets go, Flush waits for the call.
	d.removals.Add(1)
	if c.decided.CompareAndSwap(false, true) {
		return outcome{err: ctx.Err()}
	}
	d.endRemoval()
	return <-done
}

// remove performs an unregistration, in the background if need be.
func (d *Directory) remove(o op, position uint64) {
	if _, r := d.applyHere(&o, position); !r.Served && d.admitRemoval(d.removals.Add(1)) {
		d.dispatch(&call{op: o, position: position})
	}
}

// admitRemoval ends the removal that has brought their number over the limit.
func (d *Directory) admitRemoval(count int64) bool {
	if count <= maxRemovals {
		return true
	}
	d.warnDropped.Do(func() {
		d.log.Warn("too many directory entries await removal; some will stay until reused or this silo leaves", "limit", maxRemovals)
	})
	d.endRemoval()
	return false
}

func (d *Directory) endRemoval() {
	if d.removals.Add(-1) == 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.announce()
	}
}

// dispatch takes c a step towards its owner in the current view. It never blocks.
func (d *Directory) dispatch(c *call) {
	if c.abandoned() {
		d.undo(c)
		return
	}
	now := d.epoch.Load()
	switch l := now.links[now.ring.owner(c.position)]; {
	case l == nil: // stopped
	case l.to != d.self:
		l.enqueue(c)
	default:
		if r := d.apply(now.view, d.self, &c.op, c.position); r.Served {
			d.complete(c, outcome{result: r, view: now.view})
		} else {
			l.park(c, now.view, now.view, now.number)
		}
	}
}

func (c *call) abandoned() bool { return c.done != nil && c.decided.Load() }

// complete ends c.
func (d *Directory) complete(c *call, out outcome) {
	switch {
	case c.done == nil:
		d.endRemoval()
	case !c.decided.CompareAndSwap(false, true):
		d.undo(c)
	default:
		if out.err != nil && c.Kind == opRegister {
			// An earlier attempt may have been granted.
			d.remove(removal(c.Grain, c.Seq), c.position)
		}
		c.done <- out
	}
}

// undo ends an abandoned call, which already counts as a removal.
func (d *Directory) undo(c *call) {
	if c.Kind != opRegister {
		d.endRemoval()
	} else if d.admitRemoval(d.removals.Load()) {
		d.dispatch(&call{op: removal(c.Grain, c.Seq), position: c.position})
	}
}
