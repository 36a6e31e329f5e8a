package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"
)

// A metric turns a warm load into a figure.
type metric struct {
	take           func(l *load, window time.Duration) (float64, error)
	format         func(float64) string
	higherIsBetter bool
	cold           bool // there is no warm-up
	alone          bool // no pass for the p99 follows
}

var callRate = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		calls, took, err := l.runFor(window)
		return float64(calls*l.row.counted()) / took.Seconds(), err
	},
	format:         formatRate,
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

// rateOfOneBurst is for an operation that is long enough to be measured once.
var rateOfOneBurst = metric{
	take: func(l *load, _ time.Duration) (float64, error) {
		_, took, err := l.runCalls(1)
		return float64(l.row.counted()) / (took - l.callers[0].excused).Seconds(), err
	},
	format: formatRate, higherIsBetter: true, cold: true, alone: true,
}

// timeOfOneCall is for a call that outlasts any window.
var timeOfOneCall = metric{
	take: func(l *load, _ time.Duration) (float64, error) {
		_, took, err := l.runCalls(1)
		return float64(took), err
	},
	format: formatNanoseconds, cold: true, alone: true,
}

// latency is the time within which the given share of calls returned.
func latency(share float64) metric {
	take := func(l *load, window time.Duration) (float64, error) {
		times, err := l.timeEachCall(window)
		return quantile(times, share), err
	}
	return metric{take: take, format: formatNanoseconds}
}

// timeEachCall runs the load for a window, and returns its calls' times in order of size.
func (l *load) timeEachCall(window time.Duration) ([]time.Duration, error) {
	times, call := make([][]time.Duration, len(l.callers)), l.call
	defer func() { l.call = call }()
	l.call = func(ctx context.Context, from *caller, key string) (reply, error) {
		start, excused := time.Now(), from.excused
		got, err := call(ctx, from, key)
		times[from.id] = append(times[from.id], time.Since(start)-(from.excused-excused))
		return got, err
	}
	_, _, err := l.runFor(window)
	all := slices.Concat(times...)
	slices.Sort(all)
	return all, err
}

// quantile returns the least of the sorted times that the given share of them do not exceed.
func quantile(sorted []time.Duration, share float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return float64(sorted[int(math.Ceil(share*float64(len(sorted))))-1])
}

// heapPerGrain makes a set number of grains, since tables grow in steps and a
// number that followed the clock would move the figure. A short window lowers it.
var heapPerGrain = metric{
	take: func(l *load, window time.Duration) (float64, error) {
		before := liveBytes()
		grains, _, err := l.runCalls(max(2000, int(min(1, float64(window)/float64(defaultWindow))*float64(l.row.grains))))
		return (liveBytes() - before) / float64(grains), err
	},
	format: func(v float64) string { return fmt.Sprintf("%.0f B", v) },
	alone:  true,
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go in the second cycle
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func formatNanoseconds(v float64) string { return scaled(v, "ns", "µs", "ms", "s") }
func formatRate(v float64) string        { return scaled(v, "/s", "k/s", "M/s") }
func formatBytes(v float64) string       { return scaled(v, "B", "kB", "MB", "GB") }
func formatShare(v float64) string       { return threeDigits(100*v) + "%" }
func formatCount(v float64) string       { return fmt.Sprintf("%.0f", v) }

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
