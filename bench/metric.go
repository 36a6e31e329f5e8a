package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// A metric turns a warm load into a figure.
type metric struct {
	take           func(l *load, window time.Duration) (float64, error)
	format         func(float64) string
	higherIsBetter bool
}

var callRate = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		calls, took, err := l.runFor(window)
		return float64(calls) / took.Seconds(), err
	},
	format:         func(v float64) string { return scaled(v, "/s", "k/s", "M/s") },
	higherIsBetter: true,
}

var timePerCall = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		rate, err := callRate.take(l, window)
		return float64(time.Second) / rate, err
	},
	format: formatNanoseconds,
}

// timePerOperation is timePerCall for one caller, less the time that it is excused.
var timePerOperation = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		l.callers[0].excused = 0
		calls, took, err := l.runFor(window)
		return float64(took-l.callers[0].excused) / float64(calls), err
	},
	format: formatNanoseconds,
}

// latency is the time within which the given share of calls returned.
func latency(share float64) metric {
	take := func(l *load, window time.Duration) (float64, error) {
		times, call := make([][]time.Duration, len(l.callers)), l.call
		defer func() { l.call = call }()
		l.call = func(ctx context.Context, from *caller, key string) (reply, error) {
			start := time.Now()
			got, err := call(ctx, from, key)
			times[from.id] = append(times[from.id], time.Since(start))
			return got, err
		}
		if _, _, err := l.runFor(window); err != nil {
			return 0, err
		}
		all := slices.Concat(times...)
		slices.Sort(all)
		return float64(all[int(share*float64(len(all)-1))]), nil
	}
	return metric{take: take, format: formatNanoseconds}
}

// heapPerGrain makes a set number of grains, since tables grow in steps and a
// number that followed the clock would move the figure. A short window lowers it.
var heapPerGrain = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		before := liveBytes()
		grains, _, err := l.runCalls(max(2000, int(window.Seconds()*float64(l.row.grains))))
		return (liveBytes() - before) / float64(grains), err
	},
	format: func(v float64) string { return fmt.Sprintf("%.0f B", v) },
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go in the second cycle
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func formatNanoseconds(v float64) string { return scaled(v, "ns", "µs", "ms") }

// scaled formats v in the best of the units, each a thousand times the last.
func scaled(v float64, units ...string) string {
	for len(units) > 1 && v >= 999.5 {
		v, units = v/1000, units[1:]
	}
	return threeDigits(v) + " " + units[0]
}

func threeDigits(v float64) string {
	if v >= 99.95 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%#.3g", v)
}
