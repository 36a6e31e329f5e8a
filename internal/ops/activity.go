package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/meter"
	"github.com/granary/granary/internal/silo"
)

// hottestShown bounds [Activity.Hottest].
const hottestShown = 20

// A Reading is the silos' call counters at one moment. A poller keeps its last one:
//
//	now, err := api.Meters(ctx)
//	activity := now.Since(last)
//	last = now
type Reading struct {
	// began and ended enclose the silos' snapshots.
	began, ended time.Time
	silos        []answered[meter.Snapshot]
	unanswered   []Unanswered
}

// Meters reads the counters. Silos count only while someone asks: this keeps them
// counting for another minute.
func (a *API) Meters(ctx context.Context) (Reading, error) {
	view, _, err := a.view(ctx)
	if err != nil {
		return Reading{}, err
	}
	r := Reading{began: time.Now()}
	r.silos, r.unanswered, err = askAll(ctx, a, hosts(view, ""), inspect.AskMeter, noArguments, promptly)
	r.ended = time.Now()
	return r, err
}

// Since returns what happened after an earlier reading. Silos may have come, gone
// and restarted in between. After the zero Reading nothing is known to have happened.
func (r Reading) Since(earlier Reading) Activity {
	activity := Activity{
		Types: []TypeActivity{}, Methods: []MethodActivity{}, Hottest: []HotGrain{}, Silos: []SiloActivity{},
		Unanswered: append([]Unanswered{}, r.unanswered...),
	}
	var total tally
	types, methods := map[string]tally{}, map[[2]string]tally{}
	for _, s := range r.silos {
		news, known := r.news(s.answer, earlier)
		if !known {
			continue
		}
		activity.Interval = max(activity.Interval, seconds(news.Watched))
		var own tally
		for _, m := range news.Methods {
			if name := [2]string{m.Type, m.Name}; m.Type != silo.HealthType {
				own, total = own.plus(m, news.Watched), total.plus(m, news.Watched)
				types[m.Type], methods[name] = types[m.Type].plus(m, news.Watched), methods[name].plus(m, news.Watched)
			}
		}
		activity.Silos = append(activity.Silos, SiloActivity{s.silo, own.rates()})
		for _, g := range news.Grains {
			if g.ID.Type != silo.HealthType {
				activity.Hottest = append(activity.Hottest, HotGrain{
					Type: g.ID.Type, Key: Key(g.ID.Key), Silo: s.silo,
					CallsPerSecond: float64(g.Calls) / news.Watched.Seconds(), Mean: seconds(g.Time / time.Duration(g.Calls)),
				})
			}
		}
	}
	activity.Total, activity.Hottest = total.rates(), hottest(activity.Hottest)
	for name, t := range types {
		activity.Types = append(activity.Types, TypeActivity{name, t.rates()})
	}
	for name, t := range methods {
		activity.Methods = append(activity.Methods, MethodActivity{name[0], name[1], t.rates()})
	}
	slices.SortFunc(activity.Types, func(a, b TypeActivity) int {
		return cmp.Or(cmp.Compare(b.CallsPerSecond, a.CallsPerSecond), cmp.Compare(a.Type, b.Type))
	})
	slices.SortFunc(activity.Methods, func(a, b MethodActivity) int {
		return cmp.Or(cmp.Compare(b.CallsPerSecond, a.CallsPerSecond), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Method, b.Method))
	})
	return activity
}

// news returns what one silo counted after the earlier reading. If that lacks the
// silo's meter, it is known only when all the counting fits in between: otherwise a
// silo that had missed one reading would show its whole past as a spike.
func (r Reading) news(now meter.Snapshot, earlier Reading) (_ meter.Snapshot, known bool) {
	for _, s := range earlier.silos {
		if s.answer.Meter == now.Meter { // which outlasts the silo's ID
			now = now.Sub(s.answer)
			return now, now.Watched > 0
		}
	}
	// This very reading may have turned the meter on, a moment ago.
	const shortest = 10 * time.Millisecond
	return now, !earlier.began.IsZero() && now.Watched >= shortest && now.Watched <= r.ended.Sub(earlier.began)
}

// hottest merges the parts of a grain that ran on several silos, under its busiest.
func hottest(parts []HotGrain) []HotGrain {
	busiestFirst := func(a, b HotGrain) int {
		return cmp.Or(cmp.Compare(b.CallsPerSecond, a.CallsPerSecond), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Key, b.Key))
	}
	slices.SortStableFunc(parts, busiestFirst)
	merged, at := []HotGrain{}, map[[2]string]int{}
	for _, part := range parts {
		id := [2]string{part.Type, string(part.Key)}
		if i, seen := at[id]; seen {
			g := &merged[i]
			g.CallsPerSecond += part.CallsPerSecond
			g.Mean += (part.Mean - g.Mean) * Seconds(part.CallsPerSecond/g.CallsPerSecond)
		} else {
			at[id], merged = len(merged), append(merged, part)
		}
	}
	slices.SortFunc(merged, busiestFirst)
	return merged[:min(len(merged), hottestShown)]
}

// A tally adds up calls. It adds their rates too, since each silo has its own interval.
type tally struct {
	Rates
	latency meter.Histogram
}

func (t tally) plus(m meter.Method, interval time.Duration) tally {
	t.Calls += uint64(m.Calls)
	t.Errors += uint64(m.Errors)
	t.CallsPerSecond += float64(m.Calls) / interval.Seconds()
	t.ErrorsPerSecond += float64(m.Errors) / interval.Seconds()
	t.latency = t.latency.Add(m.Latency)
	return t
}

func (t tally) rates() Rates {
	t.P50, t.P90, t.P99 = seconds(t.latency.Quantile(0.5)), seconds(t.latency.Quantile(0.9)), seconds(t.latency.Quantile(0.99))
	return t.Rates
}
