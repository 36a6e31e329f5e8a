package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/store"
)

var (
	errWorkerReminder = errors.New("a stateless worker has many activations, so it cannot have reminders")
	errConstructing   = errors.New("reminders cannot be used until the constructor has returned; use OnActivate")
)

// SetReminder stores a schedule for a grain that can take its ticks.
func (a *Activation) SetReminder(ctx context.Context, name string, schedule reminder.Schedule) error {
	return a.withReminders("setting reminder "+ident.Printable(name), func(b reminder.Book) error {
		if _, err := a.reminded(); err != nil {
			return fault.NotRun("%w", err)
		}
		return b.Set(ctx, name, schedule)
	})
}

// CancelReminder removes a reminder, if there is one.
func (a *Activation) CancelReminder(ctx context.Context, name string) error {
	return a.withReminders("cancelling reminder "+ident.Printable(name), func(b reminder.Book) error { return b.Cancel(ctx, name) })
}

// Reminders lists the grain's reminders.
func (a *Activation) Reminders(ctx context.Context) (infos []reminder.Info, err error) {
	err = a.withReminders("listing the reminders", func(b reminder.Book) (err error) {
		infos, err = b.List(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return infos, nil
}

// Remind runs a reminder's tick if it is due. The caller has the turn.
func (a *Activation) Remind(ctx context.Context, h reminder.Hint) (answer reminder.Answer, err error) {
	x, name := a.needExtras(), h.Name
	if x.ticking[name] { // in a reentrant grain, a second hint can get in while the tick waits
		return answer, nil
	}
	var d *reminder.Delivery
	err = a.withReminders("reading reminder "+ident.Printable(name), func(b reminder.Book) (err error) {
		d, err = b.Begin(ctx, name)
		return err
	})
	if err != nil || d == nil {
		return answer, err
	}
	hook, err := a.reminded()
	if err != nil {
		if !h.MoveTo.IsZero() {
			_ = a.Migrate(ctx, h.MoveTo) // if it stays, the next answer says so
		}
		return reminder.Answer{Unfit: err.Error(), Silo: a.Silo()}, nil
	}
	if x.ticking == nil {
		x.ticking = map[string]bool{}
	}
	x.ticking[name] = true
	defer delete(x.ticking, name)
	if err := a.reportTick(ctx, hook, d.Tick); err != nil || a.Deleted() { // which leaves nothing to complete
		return reminder.Answer{Ticked: err == nil}, err
	}
	err = a.withReminders("completing reminder "+ident.Printable(name), func(b reminder.Book) error { return b.Complete(d) })
	return reminder.Answer{Ticked: err == nil}, err
}

func (a *Activation) reminded() (reminded, error) {
	hook, ok := a.Instance.Object().(reminded)
	if !ok {
		return nil, fmt.Errorf("%T has no method %s", a.Instance.Object(), onReminderSignature)
	}
	return hook, nil
}

// withReminders runs op and keeps the turn throughout, as an operation on state does.
func (a *Activation) withReminders(doing string, op func(reminder.Book) error) (err error) {
	refusal := a.Seat.Pinned(func() {
		switch {
		case a.slot.table().Workers > 0:
			err = fault.NotRun("%w", errWorkerReminder)
		case a.Instance == nil:
			err = fault.NotRun("%w", errConstructing)
		default:
			err = op(reminder.Book{Service: a.catalog().Reminders, Grain: a.ID(), Commit: a.commitReminder})
		}
	})
	switch discarded := a.Seat.Err(); {
	case refusal != nil:
		err = fault.NotRun("%w", refusal)
	case err == nil && discarded != nil: // the grain may have a successor, so its method must unwind
		err = fault.Unknown("%w", discarded)
	case err == nil:
		return nil
	}
	return fmt.Errorf("granary: %s of %v: %w", doing, a.ID(), err)
}

// commitReminder is [Activation.Apply], except that a conflict harms nothing: no
// reminder is held in memory.
func (a *Activation) commitReminder(batch store.Batch) (applied bool, err error) {
	a.needExtras().loaded.Store(true) // from now on it may have writes to settle
	err = a.Commit("reminders", func(j *persist.Journal, _ ident.GrainID) (err error) {
		applied, err = reminder.Try(j, batch)
		return err
	})
	return applied, err
}
