package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// arrivals describe an open-loop load.
type arrivals struct {
	rate  float64    // calls a second; or else
	share float64    // of a peak, which is
	of    *contender // this one's figure in peakRow, or if nil the contender's own

	windows     int           // how long it lasts
	patience    time.Duration // if set, each call's timeout; calls may then fail
	bulkCallers int           // echo bulkBytes meanwhile, one call after another
}

const (
	peakRow   = "remote-many"
	bulkBytes = 4 << 20
	// maxInFlight bounds the callers' goroutines. Past it arrivals wait, and their times say so.
	maxInFlight = 100_000
)

// strains reports whether the load puts memory or a lease at risk.
func (a *arrivals) strains() bool { return a != nil && (a.share > 1 || a.bulkCallers > 0) }

// pacedBy returns the contender whose peak sets the row's rate for all, if there is one.
func (r *row) pacedBy() *contender {
	if r.arrivals == nil {
		return nil
	}
	return r.arrivals.of
}

var scheduledP99 = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		_, err := l.runOpen(window)
		return l.readings[p99], err
	},
	format: formatNanoseconds, alone: true,
}

var usefulShare = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		useful, err := l.runOpen(window)
		return useful / l.peak, err
	},
	format: formatShare, higherIsBetter: true, alone: true,
}

// runOpen offers the row's arrivals, and returns the rate of answers that came in time.
func (l *load) runOpen(window time.Duration) (useful float64, err error) {
	a := l.row.arrivals
	rate, length := a.rate, time.Duration(a.windows)*window
	if a.share > 0 {
		if l.peak == 0 {
			if l.peak, err = callRate.take(l, window); err != nil {
				return 0, err
			}
			l.readings[peakRate] = l.peak
		}
		rate = a.share * l.peak
	}
	var (
		bulk    sync.WaitGroup
		bulkErr error
		stop    atomic.Bool
	)
	bulkRow := *l.row
	bulkRow.payload, bulkRow.callers = bulkBytes, a.bulkCallers
	large := newLoad(&bulkRow, granarySilos, l.bare)
	if a.bulkCallers > 0 {
		bulk.Go(func() { _, _, bulkErr = large.run(-1, &stop) })
	}
	times, err := l.offer(rate, length)
	stop.Store(true)
	bulk.Wait()
	if l.made += large.made; a.bulkCallers > 0 {
		l.readings[bulkRate] = float64(large.made) / length.Seconds()
	}
	l.readings[offeredRate] = rate
	l.readings[p50], l.readings[p99], l.readings[p999] = quantile(times, 0.5), quantile(times, 0.99), quantile(times, 0.999)
	return float64(len(times)) / length.Seconds(), errors.Join(err, bulkErr)
}

// An arrival is the nth call of a schedule.
type arrival struct {
	n   int
	due time.Duration
}

// offer makes calls at Poisson times, and returns how long after those the timely
// answers came, in order of size. A goroutine takes an arrival only if it is idle.
func (l *load) offer(rate float64, length time.Duration) ([]time.Duration, error) {
	var (
		schedule = poisson(l.row.random(), rate, length)
		times    = make([]time.Duration, len(schedule)) // zero where no answer came in time
		idle     = make(chan arrival)
		start    time.Time
		workers  sync.WaitGroup
		hired    int
		failure  atomic.Pointer[error]

		made, unsure atomic.Int64
	)
	patience := l.row.arrivals.patience
	perform := func(a arrival) {
		ctx, due, began := context.Background(), start.Add(a.due), time.Now()
		if patience > 0 {
			// A deadline from the schedule would be spent in the pacer's own backlog,
			// which no runtime can shed. An arrival that has waited that long is dropped.
			if began.Sub(due) > patience {
				return
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, began.Add(patience))
			defer cancel()
		}
		from, to := l.callers[a.n%len(l.callers)], l.keys[a.n%len(l.keys)]
		got, err := l.bare(ctx, from, to)
		ended := time.Now()
		switch {
		case err != nil && patience > 0:
			unsure.Add(1)
		case err != nil || !l.row.accepts(from, got):
			failure.Store(new(badReply(to, got, err)))
		default:
			// Under overload, answers after the schedule's end would flatter the rate.
			if made.Add(1); patience == 0 || ended.Sub(began) <= patience && ended.Sub(start) <= length {
				times[a.n] = max(ended.Sub(due), 1)
			}
		}
	}
	lags, err := pace(schedule, &start, func(a arrival, lag time.Duration) {
		if failure.Load() != nil || patience > 0 && lag > patience {
			return
		}
		select {
		case idle <- a:
			return
		default:
		}
		if hired == maxInFlight {
			idle <- a
			return
		}
		hired++
		workers.Go(func() {
			perform(a)
			for a := range idle {
				perform(a)
			}
		})
	})
	close(idle)
	workers.Wait()
	if failed := failure.Load(); failed != nil {
		err = *failed
	}
	l.made, l.unsure = l.made+made.Load(), l.unsure+unsure.Load()
	times = slices.DeleteFunc(times, func(took time.Duration) bool { return took == 0 })
	slices.Sort(times)
	slices.Sort(lags)
	if patience > 0 {
		l.readings[sentRate] = float64(made.Load()+unsure.Load()) / length.Seconds()
	}
	l.readings[pacerLag] = quantile(lags, 0.99)
	return times, err
}
