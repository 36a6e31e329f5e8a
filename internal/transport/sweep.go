package transport

import (
	"context"
	"time"
)

// sweepSlack is how late a call may learn that its deadline has passed.
const sweepSlack = 50 * time.Millisecond

// A sweep is the one timer that keeps the deadlines of a connection's calls.
// Most calls have a later deadline than those before them, and leave it alone.
type sweep struct {
	timer *time.Timer
	// covers is the earliest deadline that the timer is in time for, or zero if
	// it is not running.
	covers time.Time
}

func (s *sweep) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

// sweepBy has a sweep come in time for the deadline, or fails if it finds that
// the deadline has passed. It needs c.mu.
func (c *Conn) sweepBy(deadline time.Time) error {
	if deadline.IsZero() || !c.sweep.covers.IsZero() && !deadline.Before(c.sweep.covers) {
		return nil
	}
	wait := time.Until(deadline)
	if wait <= 0 {
		return context.DeadlineExceeded
	}
	// The slack lets one sweep serve the deadlines that follow closely.
	wait = max(wait, sweepSlack)
	c.sweep.covers = time.Now().Add(wait - sweepSlack)
	if c.sweep.timer == nil {
		c.sweep.timer = time.AfterFunc(wait, c.sweepCalls)
	} else {
		c.sweep.timer.Reset(wait)
	}
	return nil
}

func (c *Conn) sweepCalls() {
	c.mu.Lock()
	c.sweep.covers = time.Time{}
	now := time.Now()
	for id, r := range c.calls {
		if !r.deadline.IsZero() && !r.deadline.After(now) || c.sweepBy(r.deadline) != nil {
			c.abandon(id, context.DeadlineExceeded)
		}
	}
	c.unlockAndFlush()
}
