package main

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPoissonKeepsItsRate(t *testing.T) {
	schedule := poisson(rand.New(rand.NewPCG(1, 2)), 100_000, time.Second)
	if n := len(schedule); n < 99_000 || n > 101_000 || !slices.IsSorted(schedule) {
		t.Errorf("got %d arrivals, want about 100,000 in order", n)
	}
}

func TestPacerIsNeverEarly(t *testing.T) {
	var start time.Time
	schedule, released := poisson(rand.New(rand.NewPCG(1, 2)), 5000, 20*time.Millisecond), 0
	_, err := pace(schedule, &start, func(a arrival, _ time.Duration) {
		if released++; time.Since(start) < a.due {
			t.Errorf("arrival %d came early", a.n)
		}
	})
	if err != nil || released != len(schedule) {
		t.Errorf("released %d of %d: %v", released, len(schedule), err)
	}
}

// No call returns until the last has begun, which a closed loop would never reach.
func TestArrivalsDoNotWaitForAnswers(t *testing.T) {
	const rate, length = 5000, 20 * time.Millisecond
	r := &row{callers: 1, grains: 1000, arrivals: &arrivals{}}
	schedule, open := poisson(r.random(), rate, length), make(chan struct{})
	last := len(schedule) - 1
	l := newLoad(r, floor, func(_ context.Context, _ *caller, to string) (reply, error) {
		if to == key(last) {
			close(open)
		}
		<-open
		return reply{number: 1}, nil
	})
	times, err := l.offer(rate, length)
	if err != nil || len(times) != len(schedule) || times[last] < schedule[last]-schedule[0] {
		t.Errorf("got %v, %v; want %d times, the longest from the first arrival to the last", times, err, len(schedule))
	}
}

func TestOnlyOverloadMayLoseCalls(t *testing.T) {
	for name, c := range map[string]struct {
		patience time.Duration
		err      error
		ok       bool
	}{
		"an error":                     {0, errors.New("lost"), false},
		"an error under overload":      {time.Hour, errors.New("shed"), true},
		"a wrong reply under overload": {time.Hour, nil, false},
	} {
		r := &row{callers: 1, grains: 1, arrivals: &arrivals{patience: c.patience}}
		l := newLoad(r, floor, func(context.Context, *caller, string) (reply, error) { return reply{}, c.err })
		if times, err := l.offer(1000, time.Millisecond); (err == nil) != c.ok || len(times) > 0 {
			t.Errorf("%s: got %v, %v", name, times, err)
		}
	}
}

func TestKeepsGrowing(t *testing.T) {
	for name, c := range map[string]struct {
		samples []float64
		want    bool
	}{
		"a leak":         {[]float64{100, 110, 120, 130, 140, 150, 160, 170}, true},
		"a noisy leak":   {[]float64{100, 900, 120, 800, 700, 150, 180, 190}, true},
		"a slow warm-up": {[]float64{10, 50, 90, 100, 120, 121, 120, 122}, false},
		"spikes":         {[]float64{100, 100, 100, 200, 100, 300, 100, 400}, false},
		"a drift":        {[]float64{100, 101, 102, 103, 104, 105, 106, 107}, false},
	} {
		if got := keepsGrowing(c.samples, 5); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// A second is all warm-up, so only the calls and the report are judged.
func TestSoakRuns(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"soak", "-for=1s"}, &out, io.Discard); err != nil && !errors.Is(err, errGrowing) {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), "\n"); got != 2+soakSamples {
		t.Errorf("got %d lines:\n%s", got, &out)
	}
}
