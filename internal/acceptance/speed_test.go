package acceptance

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/placement"
	"github.com/granary/granary/store/memory"
)

//granary:grain
type Counter interface {
	Add(ctx context.Context, n int64) (int64, error)
	Relay(ctx context.Context, to CounterRef) (int64, error)
}

type counter struct{ n int64 }

func (c *counter) Add(_ context.Context, n int64) (int64, error) {
	c.n += n
	return c.n, nil
}

func (c *counter) Relay(ctx context.Context, to CounterRef) (int64, error) { return to.Add(ctx, 1) }

func startCounters(t testing.TB, options ...granary.HostOption) *granary.Silo {
	return startReal(t, granary.Config{Store: memory.New(), Grains: []granary.GrainType{
		HostCounter(func(*granary.Grain, string) Counter { return new(counter) }, options...),
	}})
}

func TestLocalCallAllocatesOnlyItsContext(t *testing.T) {
	silo, ctx := startCounters(t), t.Context()
	wantEqual(t, "allocations of a call", testing.AllocsPerRun(1000, func() { _, _ = GetCounter(silo, "a").Add(ctx, 1) }), 1)
	wantEqual(t, "allocations of a chain of two", testing.AllocsPerRun(1000, func() {
		_, _ = GetCounter(silo, "b").Relay(ctx, GetCounter(silo, "a"))
	}), 2)
	total, err := GetCounter(silo, "a").Add(ctx, 0)
	check(t, err)
	wantEqual(t, "calls made", total, 2002)
}

func add(b *testing.B, ctx context.Context, ref CounterRef) { //nolint:revive // b comes first in benchmarks
	if _, err := ref.Add(ctx, 1); err != nil {
		b.Error(err)
	}
}

func BenchmarkLocal(b *testing.B) {
	silo := startCounters(b)
	for b.Loop() {
		add(b, context.Background(), GetCounter(silo, "a"))
	}
}

func BenchmarkLocalWithDeadline(b *testing.B) {
	silo := startCounters(b)
	for b.Loop() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		add(b, ctx, GetCounter(silo, "a"))
		cancel()
	}
}

func BenchmarkContended(b *testing.B) {
	for name, options := range map[string][]granary.HostOption{"grain": nil, "workers": {granary.StatelessWorker(0)}} {
		b.Run(name, func(b *testing.B) {
			silo := startCounters(b, options...)
			b.SetParallelism(64)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					add(b, context.Background(), GetCounter(silo, "a"))
				}
			})
		})
	}
}

func BenchmarkActivate(b *testing.B) {
	silo := startCounters(b)
	var next atomic.Int64
	for b.Loop() {
		add(b, context.Background(), GetCounter(silo, strconv.FormatInt(next.Add(1), 10)))
	}
}

// BenchmarkCollectAMillion reports the heap that idle activations take, and the
// longest that a call to another grain takes before and while they are collected.
func BenchmarkCollectAMillion(b *testing.B) {
	const grains, idle = 1_000_000, 12 * time.Second
	for b.Loop() {
		silo, ctx := startCounters(b, granary.IdleTimeout(idle)), context.Background()
		before, began := liveHeap(), time.Now()
		for i := range grains {
			add(b, ctx, GetCounter(silo, "grain-"+strconv.Itoa(i)))
		}
		b.ReportMetric(float64(liveHeap()-before)/grains, "B/grain")
		longest := func(until func() bool) (longest time.Duration) {
			for !until() {
				due := time.Now().Add(time.Millisecond) // lateness in waking counts too
				time.Sleep(time.Millisecond)
				add(b, ctx, GetCounter(silo, "hot"))
				longest = max(longest, time.Since(due))
			}
			return longest
		}
		b.ReportMetric(longest(func() bool { return time.Since(began) > idle }).Seconds()*1000, "ms-longest-before")
		b.ReportMetric(longest(func() bool { return silo.Stats().Activations == 1 }).Seconds()*1000, "ms-longest-during")
	}
}

// BenchmarkPlacement has 256 callers make first calls to new grains on three
// silos of one process, over real sockets, and reports the fullest silo's share.
func BenchmarkPlacement(b *testing.B) {
	for _, c := range []struct {
		name     string
		strategy placement.Strategy
	}{
		{"default", nil}, {"Random", placement.Random}, {"Hash", placement.Hash},
		{"FewestActivations", placement.FewestActivations}, {"LeastLoaded", placement.LeastLoaded},
	} {
		b.Run(c.name, func(b *testing.B) {
			var options []granary.HostOption
			if c.strategy != nil {
				options = append(options, granary.Placement(c.strategy))
			}
			config := granary.Config{Store: memory.New(), Grains: []granary.GrainType{
				HostCounter(func(*granary.Grain, string) Counter { return new(counter) }, options...),
			}}
			silos := []*granary.Silo{startReal(b, config), startReal(b, config), startReal(b, config)}
			var next atomic.Int64
			b.SetParallelism(max(256/runtime.GOMAXPROCS(0), 1))
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					n := next.Add(1)
					add(b, context.Background(), GetCounter(silos[n%3], strconv.FormatInt(n, 10)))
				}
			})
			b.StopTimer()
			fullest := 0
			for _, s := range silos {
				fullest = max(fullest, s.Stats().Activations)
			}
			b.ReportMetric(float64(3*fullest)/float64(b.N), "fullest/mean")
		})
	}
}
