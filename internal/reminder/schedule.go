package reminder

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Schedule says when a reminder ticks.
type Schedule struct {
	// At alone is the time of a single tick. With Every it is the time of the first.
	// Either way, if it has passed the tick comes at once. With Cron, it is a time
	// before which there is no tick.
	At time.Time
	// Every is the period, of at least a second. Without At, the first tick comes one
	// period after the reminder is set.
	Every time.Duration
	// Cron has five fields, or six with seconds first, or is a name such as @daily.
	// It is in UTC unless it starts with a zone: "CRON_TZ=Europe/Lisbon 30 9 * * MON".
	// It cannot be combined with Every.
	Cron string
}

// String describes the schedule on one line.
func (s Schedule) String() string {
	var parts []string
	if s.Every != 0 {
		parts = append(parts, "every "+s.Every.String())
	}
	if s.Cron != "" {
		parts = append(parts, fmt.Sprintf("cron %q", s.Cron))
	}
	if !s.At.IsZero() {
		word := "from "
		if len(parts) == 0 {
			word = "at "
		}
		parts = append(parts, word+s.At.Format(time.RFC3339Nano))
	}
	return strings.Join(parts, " ")
}

// normal returns the one form that equal schedules share.
func (s Schedule) normal() Schedule {
	return Schedule{s.At.UTC(), s.Every, strings.Join(strings.Fields(strings.TrimPrefix(s.Cron, "\ufeff")), " ")}
}

func (s Schedule) equal(t Schedule) bool {
	return s.At.Equal(t.At) && s.Every == t.Every && s.Cron == t.Cron
}

// first returns the first time of a schedule that is set now, or why it is bad.
func (s Schedule) first(now time.Time) (time.Time, error) {
	switch year := s.At.Year(); {
	case s.equal(Schedule{}):
		return time.Time{}, errors.New("the schedule is empty; give it At, Every or Cron")
	case s.Every != 0 && s.Cron != "":
		return time.Time{}, errors.New("the schedule has both Every and Cron; give it one of them")
	case s.Every != 0 && s.Every < time.Second:
		return time.Time{}, fmt.Errorf("Schedule.Every is %v; the least is 1s", s.Every)
	case !s.At.IsZero() && (year < 1970 || year > 9999):
		return time.Time{}, fmt.Errorf("Schedule.At is in the year %d; it must be from 1970 to 9999", year)
	case s.Cron != "":
		return s.firstOfCron(now)
	case s.At.IsZero():
		return now.Add(s.Every), nil
	}
	return s.At, nil
}

func (s Schedule) firstOfCron(now time.Time) (time.Time, error) {
	c, err := parseCron(s.Cron)
	if err != nil {
		return time.Time{}, err
	}
	if s.At.After(now) {
		now = s.At.Add(-1)
	}
	first := c.next(now)
	if first.IsZero() {
		return first, fmt.Errorf("Schedule.Cron %q names a day that never comes", s.Cron)
	}
	return first, nil
}

// since counts the times of the schedule that follow due, which is one of them, up
// to and including now. Next is the one after those, or zero if there is none.
func (s Schedule) since(due, now time.Time) (count int, next time.Time, err error) {
	switch {
	case s.Cron != "":
		c, err := parseCron(s.Cron)
		if err != nil {
			return 0, next, err
		}
		count, next = c.count(due, now)
	case s.Every > 0:
		passed := now.Sub(due)
		count, next = int(passed/s.Every), due.Add(passed.Truncate(s.Every)).Add(s.Every)
	}
	return count, next, nil
}
