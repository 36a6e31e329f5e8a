package granary

import (
	"context"

	"github.com/granary/granary/internal/reminder"
)

// A Schedule says when a reminder ticks. Its fields are At (a [time.Time]), Every (a
// [time.Duration] of at least a second) and Cron (a string):
//
//	Schedule{At: t}                   // once; at once if t has passed
//	Schedule{Every: d}                // d from now, and then every d
//	Schedule{At: t, Every: d}         // at t, and then every d
//	Schedule{Cron: "30 9 * * MON"}    // in UTC; a sixth field, in front, gives seconds
//	Schedule{Cron: "CRON_TZ=Europe/Lisbon @daily"}
//	Schedule{At: t, Cron: "@hourly"}  // not before t
type Schedule = reminder.Schedule

// A Tick is one delivery of a reminder, to the grain's method
//
//	OnReminder(ctx context.Context, tick granary.Tick) error
//
// Name is the reminder's. Due is the time of the schedule that the tick is for, and
// stays the same if the tick is repeated. Missed counts the later times that have
// passed too, and get no tick of their own.
type Tick = reminder.Tick

// A Reminder describes one that is set: its Grain, Name and Schedule, and when its
// next tick is Due. While that tick keeps failing, it has Failures, RetryAt and
// LastError too.
type Reminder = reminder.Info

// SetReminder stores a schedule under name, in place of any other. From then on the
// grain is woken for each [Tick] at least once, whatever crashes. A tick that fails
// is retried with back-off.
//
// If the reminder has that schedule already, nothing changes, so OnActivate can set
// a standing one. A grain can have 200, with names of up to 128 bytes.
//
// Like a [State]'s methods it needs the turn, and a failed write discards the activation.
func (g *Grain) SetReminder(ctx context.Context, name string, schedule Schedule) error {
	return g.activation().SetReminder(ctx, name, schedule)
}

// CancelReminder removes a reminder, if there is one. No tick of it begins after
// it has returned nil.
func (g *Grain) CancelReminder(ctx context.Context, name string) error {
	return g.activation().CancelReminder(ctx, name)
}

// Reminders returns the grain's reminders, in the order of their names.
func (g *Grain) Reminders(ctx context.Context) ([]Reminder, error) {
	return g.activation().Reminders(ctx)
}
