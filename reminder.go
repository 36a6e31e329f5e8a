package granary

import (
	"context"
	"time"

	"github.com/granary/granary/internal/reminder"
)

// A Schedule says when a reminder ticks:
//
//	Schedule{At: t}                   // once
//	Schedule{Every: d}                // d from now, and then every d
//	Schedule{At: t, Every: d}         // at t, and then every d
//	Schedule{Cron: "30 9 * * MON"}    // in UTC
//	Schedule{Cron: "CRON_TZ=Europe/Lisbon @daily"}
//	Schedule{At: t, Cron: "@hourly"}  // not before t
type Schedule struct {
	// At is the time of the first tick, which comes at once if that has passed. With
	// Cron, it is a time before which there is no tick.
	At time.Time
	// Every is the period, of at least a second.
	Every time.Duration
	// Cron has five fields, or six with seconds first, or is a name such as @daily.
	// It cannot be combined with Every.
	Cron string
}

// String describes the schedule on one line.
func (s Schedule) String() string { return reminder.Schedule(s).String() }

// A Tick is one delivery of a reminder, to the OnReminder method of a [Grain]:
//
//	type Tick struct {
//		Name   string    // the reminder's
//		Due    time.Time // the scheduled time, which stays the same if the tick is repeated
//		Missed int       // how many later times have passed too, and get no tick of their own
//	}
type Tick = reminder.Tick

// A Reminder describes a reminder that is set.
type Reminder struct {
	Grain    GrainID
	Name     string
	Schedule Schedule
	// Due is the time of the next tick. It is in the past while that tick runs or fails.
	Due time.Time
	// Failures counts the failed attempts at that tick.
	Failures int
	// RetryAt is the time of the next attempt, and zero unless one has failed.
	RetryAt time.Time
	// LastError is the start of the last failure's text.
	LastError string
}

// SetReminder stores a schedule under name, in place of any other. From then on the
// grain is woken for each [Tick] at least once, whatever crashes. A tick that fails
// is retried with back-off.
//
// If the reminder has that schedule already, nothing changes, so OnActivate can set
// a standing one. A grain can have 200, with names of up to 128 bytes.
//
// Like a [State]'s methods it needs the turn, and a failed write discards the activation.
func (g *Grain) SetReminder(ctx context.Context, name string, schedule Schedule) error {
	return g.activation().SetReminder(ctx, name, reminder.Schedule(schedule))
}

// CancelReminder removes a reminder, if there is one. No tick of it begins after
// it has returned nil.
func (g *Grain) CancelReminder(ctx context.Context, name string) error {
	return g.activation().CancelReminder(ctx, name)
}

// Reminders returns the grain's reminders, in the order of their names.
func (g *Grain) Reminders(ctx context.Context) ([]Reminder, error) {
	stored, err := g.activation().Reminders(ctx)
	var reminders []Reminder
	for _, r := range stored {
		reminders = append(reminders, Reminder{r.Grain, r.Name, Schedule(r.Schedule), r.Due, r.Failures, r.RetryAt, r.LastError})
	}
	return reminders, err
}
