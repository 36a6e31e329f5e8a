package reminder

import (
	"errors"
	"fmt"
	"math/bits"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a schedule that one silo accepted must work on a machine with no zone database

	"github.com/robfig/cron/v3"
)

const (
	maxCronBytes = 512

	everyHour = 1<<24 - 1
	// sixty masks the flag that the parser adds to a field written as a star.
	sixty = 1<<60 - 1
)

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// A calendar is a cron expression in a zone.
//
// The parser's own search drops a time that daylight saving skips, and finds twice
// one that it repeats. So it is asked only about a clock that never changes, and
// the zone is applied here.
type calendar struct {
	wall *cron.SpecSchedule
	zone *time.Location
}

func parseCron(text string) (calendar, error) {
	if len(text) > maxCronBytes {
		return calendar{}, fmt.Errorf("Schedule.Cron has %d bytes; the limit is %d", len(text), maxCronBytes)
	}
	c, err := parseCalendar(text)
	if err != nil {
		return c, fmt.Errorf("Schedule.Cron %q: %w", text, err)
	}
	return c, nil
}

func parseCalendar(text string) (c calendar, err error) {
	c.zone = time.UTC
	head, rest, _ := strings.Cut(text, " ")
	if label, name, ok := strings.Cut(head, "="); ok && (strings.EqualFold(label, "CRON_TZ") || strings.EqualFold(label, "TZ")) {
		if c.zone, err = loadZone(name); err != nil {
			return c, err
		}
		text = rest
	}
	// In lower case it cannot hold a second zone, which can make the parser panic.
	if text = strings.ToLower(text); strings.HasPrefix(text, "@every") {
		return c, errors.New("for a fixed period, use Schedule.Every")
	}
	if err := checkSlips(strings.Fields(text)); err != nil {
		return c, err
	}
	parsed, err := parser.Parse(text)
	if err != nil {
		return c, err
	}
	w, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return c, errors.New("it names no times of day")
	}
	c.wall, w.Location = w, time.UTC
	return c, nil
}

// fieldSizes holds how many values each field has, from seconds on.
var fieldSizes = [...]int{60, 60, 24, 31, 12, 7}

// checkSlips refuses what the parser would take to mean something else. After
// "0 9, 17 * * *" it sees six fields, and "*/90" in minutes gives every hour.
func checkSlips(fields []string) error {
	first := len(fieldSizes) - len(fields)
	if first != 0 && first != 1 {
		return nil // the parser knows better
	}
	for n, field := range fields {
		for item := range strings.SplitSeq(field, ",") {
			span, stepText, _ := strings.Cut(item, "/")
			step, _ := strconv.Atoi(stepText) // the parser reports a bad one
			switch size := fieldSizes[first+n]; {
			case item == "":
				return fmt.Errorf("%q has a comma out of place; a list has no spaces", field)
			case strings.HasPrefix(span, "*-"), strings.HasPrefix(span, "?-"):
				return fmt.Errorf("the range %q must start with a value", span)
			case step > size:
				return fmt.Errorf("the step of %q is longer than its field, which starts again after %d; for a fixed period, use Schedule.Every", item, size)
			}
		}
	}
	return nil
}

// zones spares reading a file for each tick.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("the zone %s differs from silo to silo; name one, such as Europe/Lisbon", name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil || path.Clean(name) != name {
		return nil, fmt.Errorf("there is no time zone %q; names are case-sensitive, such as Europe/Lisbon", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

func (c calendar) offset(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// next returns the first time after the given one, or zero if there is none.
//
// Where the clocks change, an expression that names its hours ticks once: for
// skipped times at the change itself, and for repeated ones on their first pass. One
// that takes every hour just follows the clock.
func (c calendar) next(after time.Time) time.Time {
	// Each round searches a stretch in which the zone has one offset.
	for from := after.Truncate(time.Second).Add(time.Second).UTC(); ; {
		start, end := from.In(c.zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) { // as Go reports on the last day of a leap year
			end = from.Add(time.Hour)
		}
		offset, earliest := c.offset(from), from
		if !start.IsZero() && c.wall.Hour&everyHour != everyHour {
			// From resumed on, the clock shows times that it had not reached before start.
			resumed := start.Add(c.offset(start.Add(-time.Second)) - offset)
			if from.Equal(start) || from.Before(resumed) {
				earliest = resumed
			}
		}
		found := c.wall.Next(earliest.UTC().Add(offset - time.Second))
		if found.IsZero() {
			return found
		}
		if found = found.Add(-offset); found.Before(from) {
			return from
		}
		if end.IsZero() || found.Before(end) {
			return found
		}
		from = end.UTC()
	}
}

// count returns how many times lie after one and up to another, and the next. It
// takes whole hours at once, since an outage can be long and ticks a second apart.
func (c calendar) count(after, until time.Time) (n int, next time.Time) {
	perHour := bits.OnesCount64(c.wall.Minute&sixty) * bits.OnesCount64(c.wall.Second&sixty)
	for next = c.next(after); !next.IsZero() && !next.After(until); next = c.next(after) {
		_, minute, second := next.In(c.zone).Clock()
		before := next.Add(-time.Duration(minute*60+second+1) * time.Second)
		last := before.Add(time.Hour)
		if !after.After(before) && !last.After(until) && c.offset(before) == c.offset(last) {
			n, after = n+perHour, last
		} else {
			n, after = n+1, next
		}
	}
	return n, next
}
