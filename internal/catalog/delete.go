package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/scheduler"
)

var errDeleted = errors.New("the grain was deleted, so this activation can store nothing more")

// Delete runs erase by the rules of a write, and ends the activation. Its object may
// remember what was deleted, so from then on it cannot write, and carries no memory.
func (a *Activation) Delete(erase func(*persist.Journal, ident.GrainID) error) error {
	switch {
	case a.slot.table().Workers > 0:
		return fault.NotRun("granary: deleting %v: a stateless worker stores nothing", a.ID())
	case strings.HasPrefix(a.ID().Type, "granary:"): // their records are not states
		return fault.NotRun("granary: deleting %v: the type is Granary's own; to empty a collection or a Bloom filter, use its Clear", a.ID())
	case a.stage.Load() < active:
		return fault.NotRun("granary: deleting %v: it is still activating; in OnActivate, use Clear", a.ID())
	}
	const name = "*"
	x := a.needExtras()
	x.loaded.Store(true) // from now on it may have writes to settle
	return a.UnderTurn(name, func() error {
		if a.slot.deleted.Load() {
			return nil
		}
		for _, s := range x.states {
			if s.Updating() { // a rollback would bring its value back
				return fault.NotRun("granary: deleting %v: that cannot be done inside an Update", a.ID())
			}
		}
		return a.Commit(name, func(j *persist.Journal, id ident.GrainID) error {
			if err := erase(j, id); err != nil {
				return err
			}
			if a.Seat.Err() == nil { // otherwise the slot may be a successor's
				a.slot.deleted.Store(true)
			}
			a.stopTimers()
			a.drain(Deleted)
			var failures []error
			for _, s := range x.states {
				failures = append(failures, s.Reset())
			}
			return errors.Join(failures...)
		})
	})
}

// Deleted reports whether [Activation.Delete] has succeeded.
func (a *Activation) Deleted() bool { return a.slot.deleted.Load() }

// An errand is work for an activation that runs none of the user's code.
type errand struct {
	run  func(*scheduler.Request) error
	done chan error
}

var errandName = "salvage"

// Salvage runs fn with the turn of a grain that cannot activate. It holds the
// grain's claim and lease as an activation would, with no object and no state.
// If fn has not run, the error says where to look for the grain.
func (t *Table) Salvage(key string, fn func(*scheduler.Request) error) (ran bool, err error) {
	e := &errand{fn, make(chan error, 1)}
	if _, taken := t.errands.LoadOrStore(key, e); taken {
		return false, scheduler.ErrClosed
	}
	n := &probe{nudge{rejected: make(chan error, 1)}}
	now := t.catalog.Scheduler.Now()
	n.request.Init(context.Background(), &errandName, scheduler.Interleaved, now.Add(scheduler.DefaultTimeout), 0)
	if t.Ensure(key, &Arrival{Placed: true}).Gate.Submit(&n.request, now, 0, n).AtOnce() {
		n.Run()
	}
	refusal := <-n.rejected
	if !t.errands.CompareAndDelete(key, e) {
		return true, <-e.done
	}
	if to, moved := refusal.(Moved); moved { //nolint:errorlint // wrapped, it is about some other grain
		return false, to
	}
	return false, scheduler.ErrClosed
}

// A probe is a nudge that also reports having run.
type probe struct{ nudge }

func (p *probe) Run() {
	p.nudge.Run()
	p.rejected <- nil
}

func (s *Slot) hasErrand() bool {
	_, ok := s.table().errands.Load(s.key)
	return ok
}

// runErrand runs the slot's errand in place of activating, if there is one.
func (a *Activation) runErrand() bool {
	taken, ok := a.slot.table().errands.LoadAndDelete(a.slot.key)
	if !ok {
		return false
	}
	e := taken.(*errand)
	a.stage.Store(deactivating)
	r, err := a.Seat.Hook(context.Background(), &errandName)
	if err == nil {
		err = a.run(r, func(context.Context) error { return e.run(r) })
	}
	a.slot.failure.Store(nil)
	e.done <- err
	return true
}

// activationPatience is how long OnActivate may hold up a call that can do without it.
// It leaves such a call most of the default timeout.
const activationPatience = 10 * time.Second

var errHeldUp = fmt.Errorf("it was still activating after %v, and is to be deleted", activationPatience)

// FailSlowActivation fails any activation of the slot that takes too long before
// waiting ends, which leaves the way open for [Table.Salvage]. It never blocks.
func (s *Slot) FailSlowActivation(waiting *scheduler.Request) {
	c := s.table().catalog
	time.AfterFunc(time.Second, func() {
		if waiting.Over(c.Scheduler.Now()) || c.life.Err() != nil {
			return
		}
		for _, seat := range s.Gate.AppendSeats(nil) {
			slow := slices.ContainsFunc(seat.Open(c.Scheduler.Now(), 0, false), func(r scheduler.OpenRequest) bool {
				return r.Method == onActivate && r.Overdue >= activationPatience-scheduler.DefaultTimeout
			})
			// While the lease has lapsed every activation stalls, through no fault of its own.
			if a := Of(seat); slow && a.stage.Load() < active && c.Scheduler.Lease.Holds(time.Now()) {
				a.leave(a.failed(errHeldUp))
			}
		}
		s.FailSlowActivation(waiting)
	})
}
