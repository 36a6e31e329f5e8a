package reminders

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
)

func TestChangeWhileAScanOrHintIsInFlight(t *testing.T) {
	for _, c := range []struct {
		name, ticks string
		change      func(*world) script
	}{
		{"cancel", "", func(*world) script { return cancelling("r") }},
		{"postpone", "r@30s", func(w *world) script { return setting("r", schedule{At: w.at(30 * second)}) }},
	} {
		t.Run(c.name+"/scan", func(t *testing.T) {
			run(t, 2, func(w *world) {
				w.data.lag.Store(int64(3 * second))
				w.set("a", "r", schedule{At: w.at(second)})
				time.Sleep(2 * second)
				if w.data.entries.Load() == 0 {
					w.t.Fatal("no scan saw it")
				}
				w.do("a", c.change(w))
				w.data.lag.Store(0)
				time.Sleep(minute)
				w.want(c.ticks)
			})
		})
		t.Run(c.name+"/hint", func(t *testing.T) {
			run(t, 2, func(w *world) {
				w.set("a", "r", schedule{At: w.at(second)})
				w.do("a", func(ctx context.Context, g *deaf) error { // the hint waits in line behind this call
					return errors.Join(granary.Sleep(ctx, 2*second), c.change(w)(ctx, g))
				})
				time.Sleep(minute)
				w.want(c.ticks)
			})
		})
	}
}

// A silo that joins reads its shards at once, and knows nothing of ticks under way.
func TestRereadDuringATickDeliversNoSecond(t *testing.T) {
	for _, options := range [][]granary.HostOption{nil, {granary.Reentrant()}} {
		run(t, 1, func(w *world) {
			w.onTick = func(ctx context.Context, _ *deaf, _ granary.Tick) error { return granary.Sleep(ctx, 3*second) }
			w.setMany(40, setting("r", schedule{Every: minute}))
			time.Sleep(minute)
			w.Add()
			w.Add()
			time.Sleep(50 * second)
			if n := len(w.ticks()); n != 40 {
				w.t.Fatalf("%d ticks for 40 reminders", n)
			}
		}, options...)
	}
}

func TestStoreReturnsExactlyAtTheDueTime(t *testing.T) {
	run(t, 1, func(w *world) {
		w.set("a", "r", schedule{At: w.at(12 * second)})
		time.Sleep(4 * second)
		w.data.lag.Store(int64(7 * second)) // for the pass that begins at 5 s
		time.Sleep(2 * second)
		w.data.lag.Store(0)
		time.Sleep(20 * second)
		w.want("r@12s")
	})
	run(t, 1, func(w *world) {
		w.set("a", "r", schedule{At: w.at(7 * second)})
		w.StoreOf(w.Silo(0)).Pause(7 * second)
		time.Sleep(20 * second)
		w.want("r@7s")
	})
}

func TestLongTickDoesNotShiftTheSchedule(t *testing.T) {
	run(t, 2, func(w *world) {
		w.onTick = func(context.Context, *deaf, granary.Tick) error {
			if len(w.ticks()) == 1 {
				w.Advance(25 * minute)
			}
			return nil
		}
		w.set("a", "r", schedule{At: w.start, Every: 10 * minute})
		time.Sleep(5*minute + second)
		w.want("r@0s r@25m0s+1 r@30m0s")
	})
}

func TestBacklogIsPacedAndShared(t *testing.T) {
	if bubble.Racing() {
		t.Skip("50,000 ticks take most of a minute under the race detector; smaller tests cover the same code")
	}
	const grains, each = 5000, 10
	run(t, 1, func(w *world) {
		w.setMany(grains, func(ctx context.Context, g *deaf) (err error) {
			for n := range each {
				err = errors.Join(err, g.SetReminder(ctx, fmt.Sprint(n), schedule{At: w.at(time.Hour)}))
			}
			return err
		})
		w.set("punctual", "r", schedule{At: w.at(2*time.Hour + 5*second)})
		w.Stop(w.Silo(0))
		w.Advance(2*time.Hour - time.Since(w.start))
		w.onTick = func(ctx context.Context, _ *deaf, _ granary.Tick) error { return granary.Sleep(ctx, second/20) }
		first := w.Add()
		id := first.ID()
		for n := range 40 {
			if n == 10 {
				if done := len(w.ticks()); done < 5000 || done > 30_000 {
					w.t.Errorf("%d ticks in the first 10 s", done)
				}
				w.Add()
				w.Add()
			}
			before := time.Now()
			w.check(w.try(GetAlarm(first, "ordinary"), func(ctx context.Context, g *deaf) error { return g.count.Write(ctx) }))
			if took := time.Since(before); took > second {
				w.t.Errorf("an ordinary call took %v of virtual time", took)
			}
			time.Sleep(second)
		}
		distinct, silos := map[string]bool{}, map[granary.SiloID]bool{}
		for _, tick := range w.ticks() {
			distinct[tick.key+"/"+tick.Name], silos[tick.silo] = true, true
			if late := tick.at.Sub(tick.Due); tick.key == "punctual" && late > 2*second {
				w.t.Errorf("a tick that came due during the backlog was %v late", late)
			}
		}
		if n := len(w.ticks()); n != grains*each+1 || len(distinct) != n || len(silos) != 3 || first.ID() != id {
			w.t.Errorf("%d ticks of %d reminders on %d silos; silo %v is now %v", n, len(distinct), len(silos), id, first.ID())
		}
		w.wantStored(0)
	})
}

func TestTypeOrHookIsGone(t *testing.T) {
	for text, rollback := range map[string]func(*world){
		"no silo hosts the grain type Other": func(*world) {},
		"has no method OnReminder":           func(w *world) { w.Add(w.others(unaware)) },
		"its constructor returned nil":       func(w *world) { w.Add(w.others(func(*deaf) Other { return nil })) },
	} {
		run(t, 1, func(w *world) {
			s := w.Add(w.others(hearing))
			for n := range int64(2) {
				w.check(w.try(GetOther(s, granary.Compound[int64]{ID: n}), setting("orphan", schedule{At: w.at(10 * second)})))
			}
			w.Stop(s)
			rollback(w)
			w.set("a", "r", schedule{At: w.at(30 * second), Every: 30 * second})
			time.Sleep(100*second - time.Since(w.start))
			w.want("r@30s r@1m0s r@1m30s")

			orphans := w.list(reminder.OfType("Other"))
			if len(orphans) != 2 || orphans[0].Failures < 6 || orphans[0].Failures > 8 || !strings.Contains(orphans[0].LastError, text) {
				w.t.Fatalf("listed %+v", orphans)
			}
			for _, want := range []bool{true, false} {
				if found, err := reminder.Delete(w.t.Context(), w.data, cluster, orphans[0].Grain, "orphan"); found != want || err != nil {
					w.t.Fatalf("Delete: %v, %v", found, err)
				}
			}
			w.do("a", cancelling("r"))
			w.wantStored(1)

			// The other ticks once a build that can take it is all there is.
			if text != "no silo hosts the grain type Other" {
				w.Stop(w.Silo(2))
			}
			w.Add(w.others(hearing))
			time.Sleep(3 * minute)
			if ticks := w.ticks(); len(ticks) != 4 || ticks[3].key != "1+" {
				w.t.Fatalf("got %v", ticks)
			}
		})
	}
}

func TestDaylightSavingGivesOneTickThatDay(t *testing.T) {
	for _, c := range []struct{ cron, midnight, want string }{
		{"30 2 * * *", "2000-04-02T00:00:00-05:00", "2000-04-02T03:00:00-04:00"},
		{"30 1 * * *", "2000-10-29T00:00:00-04:00", "2000-10-29T01:30:00-04:00"},
	} {
		run(t, 1, func(w *world) {
			midnight, _ := time.Parse(time.RFC3339, c.midnight)
			want, _ := time.Parse(time.RFC3339, c.want)
			w.Advance(time.Until(midnight))
			w.set("a", "r", schedule{Cron: "CRON_TZ=America/New_York " + c.cron})
			for range 23 * 4 {
				w.Advance(15 * minute)
				time.Sleep(2 * second)
			}
			if ticks := w.ticks(); len(ticks) != 1 || !ticks[0].Due.Equal(want) || ticks[0].Missed != 0 {
				w.t.Fatalf("got %v, want one for %v", ticks, want)
			}
		})
	}
}

func TestIdleCost(t *testing.T) {
	for _, silos := range []int{1, 6} {
		run(t, silos, func(w *world) {
			w.setMany(100, func(ctx context.Context, g *deaf) error { return g.count.Write(ctx) })
			if n := w.data.gets.Load(); n != 0 {
				w.t.Errorf("grains that use no reminder made %d reads of them", n)
			}
			w.setMany(500, setting("r", schedule{Every: time.Hour}))
			w.data.scans.Store(0)
			w.data.gets.Store(0)
			time.Sleep(minute)
			if scans, read := w.data.scans.Load(), w.data.entries.Load()+w.data.gets.Load(); scans > 7*60 || read != 0 {
				w.t.Errorf("in a minute, %d silos made %d scans and read %d records", silos, scans, read)
			}
		})
	}
}

func TestOperatorDeletesDuringATick(t *testing.T) {
	run(t, 2, func(w *world) {
		w.onTick = func(ctx context.Context, g *deaf, tick granary.Tick) error {
			_, err := reminder.Delete(ctx, w.data, cluster, g.ID(), tick.Name)
			return err
		}
		w.set("a", "r", schedule{Every: second})
		time.Sleep(10 * second)
		w.want("r@1s")
		w.wantStored(0)
	})
}

func TestCancelOutlastsARaceWithTheScanner(t *testing.T) {
	run(t, 2, func(w *world) {
		w.onTick = func(ctx context.Context, _ *deaf, _ granary.Tick) error {
			return errors.Join(granary.Sleep(ctx, second/10), errors.New("not now"))
		}
		w.setMany(20, setting("r", schedule{At: w.at(2 * second)}))
		time.Sleep(2*second + second/20)
		// One silo's next commit is slow, so its cancels read a record that the other's
		// scanner changes before they land.
		w.StoreOf(w.Silo(0)).ScriptData(sim.StoreFault{Delay: second / 2})
		w.setMany(20, func(ctx context.Context, g *deaf) error { return g.CancelReminder(ctx, "r") })
		time.Sleep(minute)
		if n := len(w.ticks()); n != 20 {
			w.t.Errorf("%d ticks, of which 20 came before the cancels", n)
		}
		w.wantStored(0)
	})
}

func TestRecordOfANewerFormatIsKeptAndDelaysNoOther(t *testing.T) {
	run(t, 1, func(w *world) {
		w.set("a", "r", schedule{Every: 2 * second})
		r := w.stored(keyspace.Reminders)[0]
		rewrite := func(value []byte) {
			_, err := store.Apply(w.t.Context(), w.data, store.Op{Kind: store.Put, Key: r.Key, If: r.Version, Value: value, Version: r.Version})
			w.check(err)
		}
		rewrite([]byte{2})
		w.set("a", "s", schedule{At: w.at(3 * second)})
		time.Sleep(20 * second)
		w.want("s@3s")
		w.wantRefusal(w.refusal(GetAlarm(w.Silo(0), "a"), setting("r", schedule{Every: minute})), "format 2")
		if listed := w.list(reminder.OfGrain(granary.GrainID{Type: "Alarm", Key: "a"})); len(listed) != 1 || !strings.Contains(listed[0].LastError, "format 2") {
			w.t.Fatalf("listed %+v", listed)
		}

		rewrite(r.Value) // as if a build that reads it had come
		w.onTick = func(ctx context.Context, g *deaf, _ granary.Tick) error { return g.CancelReminder(ctx, "r") }
		w.Advance(10 * minute)
		time.Sleep(10 * second)
		if ticks := w.ticks(); len(ticks) != 2 {
			w.t.Fatalf("got %v", ticks)
		}
		w.wantStored(0)
	})
}

func TestListingPages(t *testing.T) {
	run(t, 1, func(w *world) {
		w.setMany(21, setting("r", schedule{Every: time.Hour}))
		var keys []string
		for _, r := range w.list(reminder.OfType("Alarm")) {
			keys = append(keys, r.Grain.Key)
		}
		slices.Sort(keys)
		if len(keys) != 21 || len(slices.Compact(keys)) != 21 || len(w.list(reminder.OfType("Alar"))) != 0 ||
			len(w.list(reminder.OfGrain(granary.GrainID{Type: "Alarm", Key: "1"}))) != 1 {
			w.t.Errorf("listed %q", keys)
		}
		if _, _, err := reminder.List(w.t.Context(), w.data, cluster, reminder.Scope{}, "nonsense", 5); err == nil {
			w.t.Error("a bad cursor was accepted")
		}
	})
}

// Every time of every schedule is covered by a tick, and none comes after a cancel.
func TestThroughFaults(t *testing.T) {
	const grains, period = 12, 3 * second
	for range 3 {
		run(t, 3, func(w *world) {
			w.setMany(grains, setting("r", schedule{At: w.at(period), Every: period}))
			w.Shake(simcluster.Faults{
				NetworkDelay: 50 * time.Millisecond, DisconnectEvery: 5 * second, PauseEvery: 20 * second, StoreFaults: 0.05, LongestStall: 2 * second,
			})
			time.Sleep(40 * second)
			w.Kill(w.Silo(2))
			time.Sleep(40 * second)
			w.Heal()
			time.Sleep(2 * minute)
			w.setMany(grains, cancelling("r"))
			cancelled, ticks := time.Now(), w.ticks()
			time.Sleep(20 * second)
			if len(w.ticks()) != len(ticks) {
				w.t.Error("a tick came after its cancel")
			}
			covered := map[string]time.Duration{}
			for _, tick := range ticks {
				due := tick.Due.Sub(w.start)
				if due%period != 0 || due > covered[tick.key]+period || tick.at.Before(tick.Due) {
					w.t.Fatalf("after %v came %+v", covered[tick.key], tick)
				}
				covered[tick.key] = due + time.Duration(tick.Missed)*period
			}
			for n := range grains {
				if until := w.at(covered[fmt.Sprint(n)]); cancelled.Sub(until) > period {
					w.t.Errorf("the ticks of grain %d end at %v", n, until)
				}
			}
			w.wantStored(0)
		})
	}
}

func TestTickMovesItsGrainToABuildWithTheHook(t *testing.T) {
	const grains = 20
	run(t, 1, func(w *world) {
		var activations atomic.Int32
		older := w.others(func(d *deaf) Other { activations.Add(1); return d })
		newer := w.Add(w.others(hearing))
		for n := range int64(grains) {
			w.check(w.try(GetOther(newer, granary.Compound[int64]{ID: n}), setting("r", schedule{At: w.at(minute), Every: minute})))
		}
		w.Stop(newer)
		for range 4 {
			w.Add(older)
		}
		w.Add(w.others(hearing))
		time.Sleep(minute + second/2 - time.Since(w.start))
		if n := len(w.ticks()); n != grains || activations.Load() == 0 {
			w.t.Fatalf("%d punctual ticks of %d, after %d activations of the older build", n, grains, activations.Load())
		}

		// Once no build has it, the search ends.
		w.Stop(w.Silo(6))
		time.Sleep(2 * minute)
		activations.Store(0)
		if time.Sleep(3 * minute); activations.Load() != 0 {
			w.t.Errorf("the grains moved %d more times", activations.Load())
		}
	})
}

// A tick whose hint is in line, or whose grain is in the middle of other calls,
// must not begin after the cancellation.
func TestNoTickBeginsAfterCancelInAReentrantGrain(t *testing.T) {
	run(t, 2, func(w *world) {
		var late, ticked atomic.Int32
		w.onTick = func(ctx context.Context, g *deaf, _ granary.Tick) error {
			if ticked.Add(1); g.count.Value > 0 {
				late.Add(1)
			}
			return granary.Sleep(ctx, second/100)
		}
		due := w.at(5 * second)
		w.data.getLag.Store(int64(5 * time.Millisecond))
		var callers sync.WaitGroup
		const grains = 80
		for n := range grains {
			callers.Go(func() {
				err := w.try(GetAlarm(w.Silo(0), fmt.Sprint(n)), func(ctx context.Context, g *deaf) error {
					err := errors.Join(g.SetReminder(ctx, "r", schedule{At: due, Every: second}),
						granary.Sleep(ctx, time.Until(due)+time.Duration(n-10)*time.Millisecond), g.CancelReminder(ctx, "r"))
					g.count.Value++
					return err
				})
				if err != nil {
					w.t.Error(err)
				}
			})
		}
		callers.Wait()
		time.Sleep(10 * second)
		if late.Load() > 0 || ticked.Load() == 0 || ticked.Load() == grains {
			w.t.Errorf("%d of %d grains ticked, %d of them after cancelling", ticked.Load(), grains, late.Load())
		}
		w.wantStored(0)
	}, granary.Reentrant())
}

// A full store takes neither a tick's completion nor its back-off.
func TestFullStoreDoesNotSpinATick(t *testing.T) {
	run(t, 1, func(w *world) {
		w.set("a", "r", schedule{At: w.at(10 * second), Every: time.Hour})
		w.data.full.Store(true)
		time.Sleep(70 * second)
		during := len(w.ticks())
		w.data.full.Store(false)
		time.Sleep(minute)
		if after := len(w.ticks()) - during; during < 2 || during > 13 || after != 1 {
			w.t.Errorf("%d ticks in a minute while the store was full, and %d after", during, after)
		}
	})
}

// The scanner puts off a failed tick while the grain is deleted and sets the name anew.
func TestSetAfterDeleteOutlastsARaceWithTheScanner(t *testing.T) {
	run(t, 8, func(w *world) {
		const grains = 4
		failing, wanted := w.at(5*second), w.at(20*second)
		w.onTick = func(_ context.Context, _ *deaf, t granary.Tick) error {
			if t.Due.Equal(failing) {
				return errors.New("not now")
			}
			return nil
		}
		w.setMany(grains, setting("r", schedule{At: failing}))
		w.data.slowValue.Store(new([]byte("not now")))
		var callers sync.WaitGroup
		for n := range grains {
			callers.Go(func() {
				grain := GetAlarm(w.Silo(0), fmt.Sprint(n))
				time.Sleep(time.Until(failing) + second/10)
				_, err := granary.Delete(w.t.Context(), w.Silo(0), grain.ID())
				if err = errors.Join(err, w.try(grain, setting("r", schedule{At: wanted}))); err != nil {
					w.t.Error(err)
				}
			})
		}
		callers.Wait()
		settled := len(w.ticks())
		time.Sleep(minute)
		keys := map[string]bool{}
		for _, tick := range w.ticks()[settled:] {
			keys[tick.key] = tick.Due.Equal(wanted)
		}
		if n := len(w.ticks()) - settled; settled == 0 || n != grains || len(keys) != grains || slices.Contains(slices.Collect(maps.Values(keys)), false) {
			w.t.Errorf("%d ticks failed first; then %d came, for %v", settled, n, keys)
		}
		w.wantStored(0)
	})
}
