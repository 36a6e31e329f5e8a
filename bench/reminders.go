package main

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/granary/granary"
)

//granary:grain
type alarm interface {
	// Set replaces the grain's one reminder.
	Set(ctx context.Context, at time.Time) error
	// Due returns the time of the reminder in the store, or zero if there is none.
	Due(ctx context.Context) (time.Time, error)
}

type alarmGrain struct {
	grain *granary.Grain
	rang  time.Time
}

func newAlarm(g *granary.Grain, _ string) alarm { return &alarmGrain{grain: g} }

func (a *alarmGrain) Set(ctx context.Context, at time.Time) error {
	return a.grain.SetReminder(ctx, "ring", granary.Schedule{At: at})
}

func (a *alarmGrain) Due(ctx context.Context) (time.Time, error) {
	set, err := a.grain.Reminders(ctx)
	if len(set) == 0 {
		return time.Time{}, err
	}
	return set[0].Due, err
}

//nolint:unparam // the runtime looks for this signature
func (a *alarmGrain) OnReminder(_ context.Context, tick granary.Tick) error {
	ticks.Add(1)
	if b := awaited.Load(); b != nil && tick.Due.Equal(b.due) && !tick.Due.Equal(a.rang) && b.left.Add(-1) == 0 {
		close(b.over)
	}
	a.rang = tick.Due
	return nil
}

// A burst is many reminders that are due at one instant.
type burst struct {
	due  time.Time
	left atomic.Int64
	over chan struct{}
}

var (
	ticks   atomic.Int64 // in this process
	awaited atomic.Pointer[burst]
	alarms  = &structure{name: "alarms"}
)

// setAlarm reads one reminder in a hundred back.
func (s *subject) setAlarm(ctx context.Context, from *caller) error {
	from.visited++
	// No two callers share a grain, so that each can tell what it must hold.
	const most = 256
	a := getAlarm(s.silo, s.name(from.id+most*rand.N(max(s.entries/most, 1))))
	at := time.Now().Add(time.Hour + rand.N(30*24*time.Hour))
	if err := a.Set(ctx, at); err != nil || from.visited%100 != 1 {
		return err
	}
	due, err := a.Due(ctx)
	return expectTrue(due.Equal(at), err)
}

// ringAlarms is timed from the instant when all are due until each has ticked.
func (s *subject) ringAlarms(ctx context.Context, from *caller) error {
	began := time.Now()
	for lead := 50*time.Millisecond + time.Duration(s.entries)*150*time.Microsecond; ; lead *= 2 {
		b := &burst{due: time.Now().Add(lead), over: make(chan struct{})}
		b.left.Store(int64(s.entries))
		awaited.Store(b)
		if err := forEach(s.entries, 256, func(n int) error { return getAlarm(s.silo, s.name(n)).Set(ctx, b.due) }); err != nil {
			return err
		}
		// If setting them took past that instant, the ticks had a head start.
		if time.Now().Before(b.due) {
			<-b.over
			from.excused += b.due.Sub(began)
			return nil
		}
	}
}
