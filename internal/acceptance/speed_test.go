package acceptance

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/placement"
	"github.com/granary/granary/store/memory"
)

//granary:grain
type Counter interface {
	Add(ctx context.Context, n int64) (int64, error)
	Relay(ctx context.Context, to CounterRef) (int64, error)
	// Echo waits without the turn, and returns that many copies of load.
	Echo(ctx context.Context, load []byte, copies int, wait time.Duration) ([]byte, error)
}

type counter struct{ n int64 }

func (c *counter) Add(_ context.Context, n int64) (int64, error) {
	c.n += n
	return c.n, nil
}

func (c *counter) Relay(ctx context.Context, to CounterRef) (int64, error) { return to.Add(ctx, 1) }

func (*counter) Echo(ctx context.Context, load []byte, copies int, wait time.Duration) ([]byte, error) {
	if err := granary.Sleep(ctx, wait); err != nil || copies == 1 {
		return load, err
	}
	return bytes.Repeat(load, copies), nil
}

func hostCounters(options ...granary.HostOption) []granary.GrainType {
	return []granary.GrainType{HostCounter(func(*granary.Grain, string) Counter { return new(counter) }, options...)}
}

func startCounters(t testing.TB, options ...granary.HostOption) *granary.Silo {
	return startReal(t, granary.Config{Store: memory.New(), Grains: hostCounters(options...)})
}

// leastAllocs calls f 500 times. Allocations are counted for the whole process, so a
// silo's own work, such as sweeping lock files after its start, adds to some rounds.
func leastAllocs(f func()) float64 {
	least := math.Inf(1)
	for range 100 {
		least = min(least, testing.AllocsPerRun(4, f))
	}
	return least
}

func TestLocalCallAllocatesOnlyItsContext(t *testing.T) {
	silo, ctx := startCounters(t), t.Context()
	wantEqual(t, "allocations of a call", leastAllocs(func() { _, _ = GetCounter(silo, "a").Add(ctx, 1) }), 1)
	wantEqual(t, "allocations of a chain of two", leastAllocs(func() {
		_, _ = GetCounter(silo, "b").Relay(ctx, GetCounter(silo, "a"))
	}), 2)
	total, err := GetCounter(silo, "a").Add(ctx, 0)
	check(t, err)
	wantEqual(t, "calls made", total, 1000)
}

// remoteCounter returns a grain that lives across a real socket. It skips the test under
// the race detector, where sync.Pool drops items at random.
func remoteCounter(t *testing.T) CounterRef {
	if bubble.Racing() {
		t.Skip("pools forget at random")
	}
	db := memory.New()
	startReal(t, granary.Config{Store: db, Grains: hostCounters()})
	return GetCounter(startReal(t, granary.Config{Store: db}), "a")
}

func TestRemoteCallAllocatesLittle(t *testing.T) {
	ref, ctx := remoteCounter(t), context.Background()
	// Who happens to read a frame adds to some rounds too.
	if least := leastAllocs(func() { _, _ = ref.Add(ctx, 1) }); least > 3 {
		t.Errorf("%v allocations for a call, on both sides together", least)
	}
	total, err := ref.Add(ctx, 0)
	check(t, err)
	wantEqual(t, "calls made", total, 500)
}

func TestLargeCallAllocatesOnlyItsArgumentAndResult(t *testing.T) {
	ref, load := remoteCounter(t), make([]byte, 1<<20)
	least := uint64(math.MaxUint64) // a collection empties the pools, so some calls must fill them
	for range 30 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ref.Echo(t.Context(), load, 1, 0)
		runtime.ReadMemStats(&after)
		check(t, err)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	if least > uint64(len(load))*11/4 {
		t.Errorf("%d bytes allocated to echo %d", least, len(load))
	}
}

func TestSmallCallsHoldNoRoomForLargeOnes(t *testing.T) {
	remote.run(t, setUp{more: hostCounters(granary.Reentrant())}, func(t *testing.T, w *world) {
		const calls = 40
		ref, large := GetCounter(w.caller, "a"), make([]byte, 1<<20)
		held := func() int64 { runtime.GC(); return liveHeap() } // twice, to empty the pools
		before := held()
		var results []<-chan error
		for range calls {
			_, err := ref.Echo(t.Context(), large, 1, 0)
			check(t, err)
			results = append(results, start(func() error {
				_, err := ref.Echo(t.Context(), nil, 1, time.Second)
				return err
			}))
		}
		if grown := held() - before; grown > calls<<20/4 {
			t.Errorf("%d small calls hold %d MiB", calls, grown>>20)
		}
		for _, result := range results {
			check(t, <-result)
		}
	})
}

func TestLargeCallsNeverShareTheirBuffers(t *testing.T) {
	config := granary.Config{Store: memory.New(), Grains: hostCounters(granary.Reentrant())}
	silos := []*granary.Silo{startReal(t, config), startReal(t, config)}
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			random, host := rand.New(rand.NewPCG(1, uint64(i))), silos[1-i%2].ID()
			for n := range 30 {
				var from granary.Caller = silos[i%2]
				ctx, cancel := context.WithCancel(granary.PlaceOn(t.Context(), host))
				interrupt := cancel
				if n%10 == 9 { // its connection ends under the call
					client, err := granary.Connect(t.Context(), granary.Config{Store: config.Store, Logger: slog.New(slog.DiscardHandler)})
					if err != nil {
						t.Error(err)
						cancel()
						return
					}
					from, interrupt = client, func() { cancel(); _ = client.Close() }
				}
				var interrupter sync.WaitGroup
				disturbed, after := n%10 >= 7, time.Duration(random.IntN(3000))*time.Microsecond
				if disturbed {
					interrupter.Go(func() { time.Sleep(after); interrupt() })
				}
				load, copies := bytes.Repeat([]byte{byte(i), byte(n), 0xff}, 1+random.IntN(1<<(10+n%9))), 1+n%2
				got, err := GetCounter(from, strconv.Itoa(i)).Echo(ctx, load, copies, 0)
				interrupter.Wait()
				cancel()
				if err == nil && !bytes.Equal(got, bytes.Repeat(load, copies)) {
					t.Errorf("call %d of caller %d got other bytes back", n, i)
				} else if err != nil && (!disturbed || !errors.Is(err, context.Canceled) && !errors.Is(err, granary.ErrStopped)) {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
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
			config := granary.Config{Store: memory.New(), Grains: hostCounters(options...)}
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
