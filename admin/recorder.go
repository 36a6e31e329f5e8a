package admin

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/granary/granary/internal/ops"
)

const (
	// readingGap is the least time between two readings, however many tabs ask.
	readingGap = 1500 * time.Millisecond
	// window is what tables average over, and historySpan what charts show.
	window      = 10 * time.Second
	historySpan = 5 * time.Minute
	// mostSeries is the number of colours in ui/style/charts.css.
	mostSeries = 6
)

// A recorder turns the silos' counters into rates, and keeps their history so
// that charts outlive a reload. It reads only when a page asks.
type recorder struct {
	cluster *ops.API
	turn    chan struct{} // guards the rest, and can be waited for with a context

	readings []reading // those of the window
	recent   ops.Activity
	history  []point
}

type reading struct {
	at time.Time
	ops.Reading
}

// A point has the rates between two readings.
type point struct {
	at    time.Time
	rates map[subject]ops.Rates
}

// A subject is a method, a whole type if method is empty, or else every call.
type subject struct{ grainType, method string }

func newRecorder(cluster *ops.API) *recorder {
	return &recorder{cluster: cluster, turn: make(chan struct{}, 1)}
}

type activity struct {
	ops.Activity
	// Selected sums the subject of the charts.
	Selected ops.Rates `json:"selected"`
	History  struct {
		Times  []int64  `json:"times"` // Unix milliseconds
		Series []series `json:"series"`
	} `json:"history"`
}

type series struct {
	Name   string      `json:"name"`
	Points []ops.Rates `json:"points"`
}

func (r *recorder) activity(ctx context.Context, p url.Values) (a activity, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return a, ctx.Err()
	}
	if err := r.read(ctx); err != nil {
		return a, err
	}
	of := subject{p.Get("type"), p.Get("method")}
	a.Activity, a.Selected = r.recent, bySubject(r.recent)[of]
	a.History.Times, a.History.Series = []int64{}, seriesOf(r.history, of)
	for _, point := range r.history {
		a.History.Times = append(a.History.Times, point.at.UnixMilli())
	}
	return a, nil
}

func (r *recorder) read(ctx context.Context) error {
	if n := len(r.readings); n > 0 && time.Since(r.readings[n-1].at) < readingGap {
		return nil
	}
	latest, err := r.cluster.Meters(ctx)
	if err != nil {
		return err
	}
	// Silos stop counting when nobody looks, so an older reading is no base for a rate.
	now := time.Now()
	r.readings = slices.DeleteFunc(r.readings, func(old reading) bool { return now.Sub(old.at) > window+readingGap })
	r.history = slices.DeleteFunc(r.history, func(old point) bool { return now.Sub(old.at) > historySpan })
	if n := len(r.readings); n > 0 {
		r.recent = latest.Since(r.readings[0].Reading)
		if step := latest.Since(r.readings[n-1].Reading); step.Interval > 0 {
			r.history = append(r.history, point{now, bySubject(step)})
		}
	} else {
		r.recent = latest.Since(ops.Reading{})
	}
	r.readings = append(r.readings, reading{now, latest})
	return nil
}

func bySubject(a ops.Activity) map[subject]ops.Rates {
	rates := map[subject]ops.Rates{{}: a.Total}
	for _, t := range a.Types {
		rates[subject{t.Type, ""}] = t.Rates
	}
	for _, m := range a.Methods {
		rates[subject{m.Type, m.Method}] = m.Rates
	}
	return rates
}

// partOf returns the name of s in a chart of whole, or "" if it has no line there.
// A chart of everything shows types, and that of a type shows its methods.
func (s subject) partOf(whole subject) string {
	switch {
	case whole.grainType == "" && s.method == "":
		return s.grainType
	case s.grainType == whole.grainType && (whole.method == "" || s == whole):
		return s.method
	}
	return ""
}

// seriesOf returns the busiest parts of a subject. They are in order of name, so
// that each keeps its colour.
func seriesOf(history []point, whole subject) []series {
	calls := map[subject]uint64{}
	for _, point := range history {
		for s, rates := range point.rates {
			if s.partOf(whole) != "" && rates.Calls > 0 {
				calls[s] += rates.Calls
			}
		}
	}
	byName := func(a, b subject) int { return cmp.Compare(a.partOf(whole), b.partOf(whole)) }
	parts := slices.SortedFunc(maps.Keys(calls), func(a, b subject) int { return cmp.Or(cmp.Compare(calls[b], calls[a]), byName(a, b)) })
	parts = parts[:min(len(parts), mostSeries)]
	slices.SortFunc(parts, byName)

	all := make([]series, len(parts))
	for i, part := range parts {
		all[i].Name = part.partOf(whole)
		for _, point := range history {
			all[i].Points = append(all[i].Points, point.rates[part])
		}
	}
	return all
}
