package acceptance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

// hang blocks, ignoring its context, until release is closed.
func hang(release <-chan struct{}) { <-release }

func (w *world) total(of func(granary.Stats) int) (n int) {
	for _, s := range w.hosts {
		n += of(s.Stats())
	}
	return n
}

func TestFloodOfASlowGrainIsBounded(t *testing.T) {
	everyWay(t, setUp{configure: func(c *granary.Config) {
		c.Limits = granary.Limits{GrainCalls: 20, GrainBytes: 4<<20 + 4096, SiloCalls: 34}
	}}, func(t *testing.T, w *world) {
		ctx := granary.PlaceOn(t.Context(), w.hosts[0].ID())
		slow, megabyte := w.puppet("slow"), make([]byte, 1<<20)
		var ran atomic.Int32
		count := w.s(func(context.Context, *puppet) error { ran.Add(1); return nil })
		var accepted []<-chan error
		accept := func(n int, call func() error) {
			for range n {
				accepted = append(accepted, start(call))
			}
		}
		began := time.Now()
		accept(1, func() error { return slow.Do(ctx, w.blocking(10*time.Second)) })
		accept(4, func() error { return slow.Carry(ctx, count, megabyte) })
		wantError(t, slow.Carry(ctx, count, megabyte), granary.ErrNotRun, granary.ErrOverloaded, "Limits.GrainBytes")
		accept(16, func() error { return slow.Do(ctx, count) })
		wantError(t, slow.Do(ctx, count), granary.ErrNotRun, granary.ErrOverloaded, "Limits.GrainCalls")
		for range 7 {
			check(t, slow.Dump(ctx, count, megabyte))
		}
		check(t, w.puppet("neighbour").Do(ctx, nothing))

		accept(1, func() error { return w.puppet("second").Do(ctx, w.blocking(10*time.Second)) })
		accept(10, func() error { return w.puppet("second").Do(ctx, count) })
		wantError(t, w.puppet("second").Do(ctx, count), granary.ErrNotRun, granary.ErrOverloaded, "Limits.SiloCalls")
		check(t, w.puppet("neighbour").Do(ctx, nothing), w.puppet("new neighbour").Do(ctx, nothing))
		took(t, began, 0, 0)
		wantEqual(t, "stats", w.hosts[0].Stats(), granary.Stats{Activations: 4, WaitingCalls: 30, DroppedCalls: 7})
		wantEqual(t, "drops are logged", strings.Count(w.log(), "one-way call dropped"), 1)

		for _, call := range accepted {
			check(t, <-call)
		}
		wantEqual(t, "calls run", ran.Load(), 30)
		wantEqual(t, "calls waiting", w.total(func(s granary.Stats) int { return s.WaitingCalls }), 0)
	})
}

func TestStuckGrainIsReportedAndCanBeDiscarded(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		host, before, release := w.hostOf(t, "p"), w.inspect(t, "p"), make(chan struct{})
		stuck := start(func() error {
			return w.puppet("p").Brief(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				hang(release)
				return w.note(fmt.Sprint("write refused: ", increment(ctx, p) != nil))
			}))
		})
		wantEqual(t, "stuck before its deadline", len(host.Stuck()), 0)
		began := time.Now()
		wantError(t, <-stuck, granary.ErrUnknownOutcome, context.DeadlineExceeded)
		if err := w.puppet("p").Do(context.Background(), nothing); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a waiting caller: %v", err)
		}
		took(t, began, 32*time.Second, 33*time.Second)

		report := host.Stuck()
		if len(report) != 1 || report[0].Grain != w.puppet("p").ID() || report[0].Method != "Brief" || !strings.Contains(report[0].Stack, "acceptance.hang") {
			t.Fatalf("report: %+v", report)
		}
		wantEqual(t, "log lines with its stack", strings.Count(w.log(), "acceptance.hang"), 1)
		waiting := start(func() error { return w.puppet("p").Do(t.Context(), w.s(increment)) })
		wantEqual(t, "discarded", host.Discard(report[0].Grain), true)
		check(t, <-waiting)
		close(release)
		w.wantEvents(t, "write refused: true")
		wantEqual(t, "successor", w.inspect(t, "p"), snapshot{before.life + 1, 1, before.silo})
		wantEqual(t, "an unknown grain is discarded", host.Discard(w.puppet("nobody").ID()), false)
		check(t, w.Audit())
	})
}

func TestStuckGrainIsDiscardedInTheEnd(t *testing.T) {
	for _, where := range []string{"method", "OnActivate", "OnDeactivate"} {
		local.run(t, setUp{configure: func(c *granary.Config) { c.StuckTimeout = time.Minute }}, func(t *testing.T, w *world) {
			release := make(chan struct{})
			defer close(release)
			hangIn := func(here string) script {
				return func(_ context.Context, p *puppet) error {
					if here == "method" {
						p.Deactivate()
					}
					if here == where && p.life == 1 {
						hang(release)
					}
					return nil
				}
			}
			w.onActivate = hangIn("OnActivate")
			w.onDeactivate = func(ctx context.Context, p *puppet, _ granary.Reason) error { return hangIn("OnDeactivate")(ctx, p) }
			check(t, w.puppet("p").Tell(t.Context(), w.s(hangIn("method"))))
			time.Sleep(time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			began := time.Now()
			check(t, w.puppet("p").Do(ctx, nothing))
			took(t, began, 89*time.Second, 100*time.Second)
		})
	}
}

func TestStopKeepsItsDeadlineAndNamesWhatDidNotFinish(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		defer close(release)
		w.onDeactivate = func(_ context.Context, p *puppet, _ granary.Reason) error {
			if p.key == "hook" && p.Silo() == w.hosts[0].ID() {
				hang(release)
			}
			return w.note("deactivated")
		}
		here := granary.PlaceOn(t.Context(), w.hosts[0].ID())
		for _, key := range []string{"timer", "hook", "a", "b", "c"} {
			check(t, w.puppet(key).Do(here, nothing))
		}
		w.setting(t, "timer", func(p *puppet) {
			p.After(0, func(context.Context) error { hang(release); return nil })
		})
		time.Sleep(time.Second)
		waiting := start(func() error { return w.puppet("timer").Do(t.Context(), nothing) })

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		began := time.Now()
		wantError(t, w.hosts[0].Stop(ctx), context.DeadlineExceeded, "Puppet/hook.OnDeactivate, Puppet/timer.timer")
		took(t, began, time.Second, 2*time.Second)
		w.wantEvents(t, "deactivated", "deactivated", "deactivated")
		check(t, <-waiting, w.puppet("hook").Do(t.Context(), nothing))
		took(t, began, time.Second, 2500*time.Millisecond)
	})
}

func TestStopWithoutADeadlineGivesUpWhenNothingMoves(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		defer close(release)
		check(t, w.puppet("p").Tell(t.Context(), w.s(func(context.Context, *puppet) error { hang(release); return nil })))
		time.Sleep(time.Second)
		wantError(t, w.caller.Stop(context.Background()), "Puppet/p.Tell", "no grain has finished")
	})
}

//granary:grain key=int64
type Ballast interface {
	Touch(ctx context.Context) (calls int, err error)
}

type ballast struct {
	weight []byte
	calls  int
}

func (b *ballast) Touch(context.Context) (int, error) {
	b.calls++
	return b.calls, nil
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestColdestGrainsAreShedUnderAMemoryLimit(t *testing.T) {
	const room, grains = 128 << 20, 20_000 // together they weigh ten times the room
	limit := liveHeap() + room
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(limit))
	silo := startReal(t, granary.Config{Store: memory.New(), Grains: []granary.GrainType{
		HostBallast(func(*granary.Grain, int64) Ballast { return &ballast{weight: make([]byte, 64<<10)} }),
	}})
	most := 0
	for i := range grains {
		_, err := GetBallast(silo, int64(i+1)).Touch(t.Context())
		calls, hotErr := GetBallast(silo, 0).Touch(t.Context())
		check(t, err, hotErr)
		wantEqual(t, "calls that the hot grain remembers", calls, i+1)
		most = max(most, silo.Stats().Activations)
	}
	if weight := int64(most) * 64 << 10; weight > limit {
		t.Fatalf("up to %d MiB of grains were active, under a limit of %d MiB", weight>>20, limit>>20)
	}
}

func TestIdleActivationFitsItsBudget(t *testing.T) {
	const grains, budget = 100_000, 512
	silo := startCounters(t)
	before := liveHeap()
	for i := range grains {
		_, err := GetCounter(silo, "grain-"+strconv.Itoa(i)).Add(t.Context(), 1)
		check(t, err)
	}
	each := (liveHeap() - before) / grains
	if t.Logf("%d bytes each", each); each > budget || runtime.NumGoroutine() > 200 {
		t.Fatalf("%d bytes for each idle activation, and %d goroutines in all", each, runtime.NumGoroutine())
	}
}

func TestLastingOverloadStillAnswersInTime(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		const work, patience = 10 * time.Millisecond, 400 * time.Millisecond
		busy := w.s(func(context.Context, *puppet) error { time.Sleep(work); return nil })
		check(t, w.puppet("p").Do(t.Context(), nothing))
		offer := func(calls int, apart time.Duration) (answered, shed int) {
			var results []<-chan error
			for range calls {
				results = append(results, start(func() error {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					return w.puppet("p").Do(ctx, busy)
				}))
				time.Sleep(apart)
			}
			for _, result := range results {
				if err := <-result; err == nil {
					answered++
				} else if errors.Is(err, granary.ErrOverloaded) && errors.Is(err, granary.ErrNotRun) {
					shed++
				}
			}
			return answered, shed
		}
		if answered, shed := offer(600, work/2); answered < 300 || shed < 200 {
			t.Errorf("at twice the peak, %d of 600 calls were answered and %d shed", answered, shed)
		}
		time.Sleep(time.Second)
		answered, _ := offer(39, 0)
		wantEqual(t, "answers to a burst that only just fits", answered, 39)
	})
}

func TestCallsThatWaitedThroughOneStallAreNotShed(t *testing.T) {
	const patience, stall = 400 * time.Millisecond, 390 * time.Millisecond
	for _, cause := range []string{"activation", "method"} {
		t.Run(cause, func(t *testing.T) {
			everyWay(t, setUp{}, func(t *testing.T, w *world) {
				first := nothing
				if cause == "method" {
					first = w.blocking(stall)
				} else {
					w.onActivate = func(context.Context, *puppet) error { time.Sleep(stall); return nil }
				}
				brisk := w.blocking(100 * time.Microsecond)
				results := []<-chan error{start(func() error { return w.puppet("p").Do(t.Context(), first) })}
				for range 100 {
					results = append(results, start(func() error {
						ctx, cancel := context.WithTimeout(t.Context(), patience)
						defer cancel()
						return w.puppet("p").Do(ctx, brisk)
					}))
					time.Sleep(5 * time.Millisecond)
				}
				for _, result := range results {
					check(t, <-result)
				}
			})
		})
	}
}

func TestOneWayCallsAreNotShed(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		// The last of the first lot starts after 29.9 s of its 30.
		var ran atomic.Int32
		slow := w.s(func(context.Context, *puppet) error { ran.Add(1); time.Sleep(100 * time.Millisecond); return nil })
		for _, calls := range []int{300, 20} {
			for range calls {
				check(t, w.puppet("p").Tell(t.Context(), slow))
			}
			time.Sleep(20 * time.Second)
		}
		wantEqual(t, "calls that ran", ran.Load(), 320)
	})
}

func TestDeletionIsNotShed(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		slow := w.blocking(100 * time.Millisecond)
		tell := func(calls int) {
			for range calls {
				check(t, w.puppet("p").Tell(t.Context(), slow))
			}
		}
		tell(298)
		deletion := start(func() error {
			_, err := granary.Delete(t.Context(), w.caller, w.puppet("p").ID())
			return err
		})
		time.Sleep(20 * time.Second)
		tell(20)
		check(t, <-deletion)
	})
}

func TestCycleOfCallsWithDeadlines(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		var results []<-chan error
		var ran atomic.Int32
		count := w.s(func(context.Context, *puppet) error { ran.Add(1); return nil })
		for _, pair := range [][2]string{{"a", "b"}, {"b", "a"}} {
			cross := w.s(func(ctx context.Context, p *puppet) error {
				time.Sleep(time.Millisecond)
				return p.other(pair[1]).Brief(ctx, count)
			})
			results = append(results, start(func() error { return w.puppet(pair[0]).Do(t.Context(), cross) }))
		}
		wantError(t, errors.Join(<-results[0], <-results[1]), granary.ErrDeadlock)
		wantEqual(t, "calls that ran", ran.Load(), 1)
	})
}
