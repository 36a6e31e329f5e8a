package reminder

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// A Tick is one delivery of a reminder.
type Tick struct {
	// Name is the one that the reminder was set under.
	Name string
	// Due is the time of the schedule that the tick is for. It stays the same when a
	// tick is repeated, so it can tell a repeat from the next one.
	Due time.Time
	// Missed counts the later times of the schedule that have passed too. They get no
	// tick of their own.
	Missed int
}

// A Book is an activation's access to its grain's reminders. It remembers nothing,
// since others write them too. Its user must keep the turn through each call.
type Book struct {
	Service *Service
	Grain   ident.GrainID
	// Commit applies a batch by the rules of the activation's writes. It reports a
	// conflict as false, and not as an error.
	Commit func(store.Batch) (applied bool, err error)
}

// Set gives name a schedule. If it has that one already, nothing changes.
func (b Book) Set(ctx context.Context, name string, schedule Schedule) error {
	s, now := b.Service, b.Service.now()
	schedule = schedule.normal()
	first, err := schedule.first(now)
	if err != nil {
		return fault.NotRun("%w", err)
	}
	next := body{Schedule: schedule, Setting: rand.Uint64(), Due: first, Wake: first}
	changed := false
	err = b.update(ctx, name, func(r record) (store.Batch, error) {
		switch {
		case r.unreadable != nil:
			return nil, r.unreadable
		case !r.exists():
			others, err := s.Journal.Scan(ctx, s.keys.ofGrain(b.Grain))
			if err != nil {
				return nil, err
			}
			if len(others) == MaxPerGrain {
				return nil, fmt.Errorf("the grain has %d reminders, which is the limit", MaxPerGrain)
			}
		case r.Schedule.equal(schedule):
			return nil, nil
		}
		changed = true
		return s.keys.replace(r, next)
	})
	if changed {
		s.expect(id{grain: b.Grain}.shard(), first)
	}
	return err
}

// Cancel removes a reminder, if there is one.
func (b Book) Cancel(ctx context.Context, name string) error {
	return b.update(ctx, name, func(r record) (store.Batch, error) {
		if !r.exists() {
			return nil, nil
		}
		return b.Service.keys.remove(r), nil
	})
}

// List returns the grain's reminders in the order of their names.
func (b Book) List(ctx context.Context) ([]Info, error) {
	records, err := b.Service.keys.readGrain(ctx, b.Service.Journal, b.Grain)
	if err != nil {
		return nil, fault.NotRun("%w", err)
	}
	return describe(records), nil
}

// update commits the batch, if any, that change makes of a reminder's record. It
// starts again when another writer got there first.
func (b Book) update(ctx context.Context, name string, change func(record) (store.Batch, error)) error {
	if err := checkName(name); err != nil {
		return fault.NotRun("%w", err)
	}
	for failure := fault.NotRun; ; {
		var batch store.Batch
		r, err := b.Service.read(ctx, id{b.Grain, name})
		if err == nil {
			batch, err = change(r)
		}
		if err != nil {
			return failure("%w", err)
		}
		if batch == nil {
			return nil
		}
		if applied, err := b.Commit(batch); applied || err != nil {
			return err
		}
		failure = fault.Unknown // a conflict after a lost reply may hide a write that landed
	}
}

// A Delivery is a tick that has begun.
type Delivery struct {
	Tick
	read record
	// next is the time of the following tick, or zero.
	next time.Time
}

// Begin returns the named reminder's tick, or nil if none is due. The tick must
// start before the turn is given up.
func (b Book) Begin(ctx context.Context, name string) (*Delivery, error) {
	r, err := b.Service.read(ctx, id{b.Grain, name})
	if err = errors.Join(err, r.unreadable); err != nil {
		return nil, err
	}
	now := b.Service.now()
	if !r.exists() || now.Before(r.Wake) {
		return nil, nil //nolint:nilnil // a hint that comes to nothing is no error
	}
	missed, next, err := r.Schedule.since(r.Due, now)
	return &Delivery{Tick{name, r.Due, missed}, r, next}, err
}

// Complete moves a reminder on past a tick that succeeded, unless it has been
// replaced or removed meanwhile.
func (b Book) Complete(d *Delivery) error {
	s := b.Service
	moveOn := func(r record) (store.Batch, error) {
		switch {
		case !r.exists() || r.Setting != d.read.Setting || !r.Due.Equal(d.Due):
			return nil, nil
		case d.next.IsZero():
			return s.keys.remove(r), nil
		}
		return s.keys.replace(r, body{Schedule: r.Schedule, Setting: r.Setting, Due: d.next, Wake: d.next})
	}
	if !d.next.IsZero() {
		defer s.expect(d.read.shard(), d.next)
	}
	// Most often the record is still as it was, which spares reading it.
	batch, err := moveOn(d.read)
	if err != nil {
		return err
	}
	if applied, err := b.Commit(batch); applied || err != nil {
		return err
	}
	// The tick may have outlasted its own context.
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	return b.update(ctx, d.Name, moveOn)
}

// Try commits a batch through j, as a [Book.Commit] needs.
func Try(j *persist.Journal, batch store.Batch) (applied bool, err error) {
	if err = j.Apply(batch); errors.Is(err, fault.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
