package main

import (
	"math/rand/v2"
	"time"
)

// beat is the grid of a schedule. Waking for each arrival would take a core.
const beat = 100 * time.Microsecond

// poisson returns the times of independent arrivals, each put off to the next beat.
func poisson(random *rand.Rand, rate float64, length time.Duration) (schedule []time.Duration) {
	for at := 0.0; at < length.Seconds(); at += random.ExpFloat64() / rate {
		schedule = append(schedule, time.Duration(at*float64(time.Second)).Truncate(beat)+beat)
	}
	return schedule
}

// pace sets start, and releases each arrival when it is due and never before.
// It returns how late each release was.
func pace(schedule []time.Duration, start *time.Time, release func(a arrival, lag time.Duration)) ([]time.Duration, error) {
	clock, err := newAlarmClock()
	if err != nil {
		return nil, err
	}
	defer clock.Close()
	lags := make([]time.Duration, len(schedule))
	*start = time.Now()
	for n, due := range schedule {
		for lags[n] = time.Since(*start) - due; lags[n] < 0; lags[n] = time.Since(*start) - due {
			if err := clock.sleep(-lags[n]); err != nil {
				return nil, err
			}
		}
		release(arrival{n, due}, lags[n])
	}
	return lags, nil
}
