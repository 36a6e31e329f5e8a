package acceptance

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
)

func workers(limit int, more ...granary.HostOption) setUp {
	return setUp{workers: append(more, granary.StatelessWorker(limit))}
}

// working returns a script that notes which activation runs it, and takes d.
func (w *world) working(d time.Duration) int {
	return w.s(func(ctx context.Context, p *puppet) error {
		_ = w.note(strconv.Itoa(p.life))
		return granary.Sleep(ctx, d)
	})
}

func TestPoolGrowsOnlyWhenAllAreBusyAndShrinksFromItsEnd(t *testing.T) {
	local.run(t, workers(3, granary.IdleTimeout(time.Minute)), func(t *testing.T, w *world) {
		w.onDeactivate = func(_ context.Context, p *puppet, reason granary.Reason) error {
			return w.note(fmt.Sprint(p.life, " ", reason))
		}
		pool, ctx := GetWorker(w.caller, "pool"), t.Context()
		check(t, pool.Do(ctx, w.working(0)), pool.Do(ctx, w.working(0)))
		var calls []<-chan error
		for _, d := range []time.Duration{10 * time.Second, 20 * time.Second, time.Second, 0} {
			calls = append(calls, start(func() error { return pool.Do(ctx, w.working(d)) }))
		}
		began := time.Now()
		check(t, <-calls[3])
		took(t, began, time.Second, time.Second) // it took the first worker to come free
		check(t, <-calls[0], <-calls[1], <-calls[2])
		for range 4 {
			time.Sleep(25 * time.Second)
			check(t, pool.Do(ctx, nothing))
		}
		w.wantEvents(t, "1", "1", "1", "2", "3", "3", "3 idle", "2 idle")
		check(t, w.Audit())
	})
}

func TestWorkerCallsStayLocalOrSpread(t *testing.T) {
	remote.run(t, workers(2), func(t *testing.T, w *world) {
		seen := make(chan granary.SiloID, 1)
		where := func(from *granary.Silo) granary.SiloID {
			check(t, GetWorker(from, "pool").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
				seen <- p.Silo()
				return nil
			})))
			return <-seen
		}
		used := map[granary.SiloID]bool{}
		for i := range 100 {
			wantEqual(t, "silo", where(w.hosts[i%3]), w.hosts[i%3].ID())
			used[where(w.caller)] = true
		}
		wantEqual(t, "silos used by a caller that hosts none", len(used), 3)
	})
}

func TestManyNewPoolsEachGetMoreCallsThanTheirCap(t *testing.T) {
	everyWay(t, workers(2), func(t *testing.T, w *world) {
		ctx := granary.PlaceOn(t.Context(), w.hosts[0].ID())
		var group errgroup.Group
		for i := range 100 * 6 {
			group.Go(func() error { return GetWorker(w.caller, strconv.Itoa(i%100)).Do(ctx, w.napping()) })
		}
		began := time.Now()
		check(t, group.Wait())
		took(t, began, 3*time.Second, 3*time.Second)
		wantEqual(t, "workers", w.hosts[0].Stats().Activations, 200)
	})
}

func TestRetiredPoolOfOneNeverHasTwoWorkers(t *testing.T) {
	everyWay(t, workers(1), func(t *testing.T, w *world) {
		var live atomic.Int32
		w.onActivate = func(context.Context, *puppet) error {
			if live.Add(1) > 1 {
				return w.note("two workers")
			}
			return nil
		}
		w.onDeactivate = func(context.Context, *puppet, granary.Reason) error {
			live.Add(-1)
			return nil
		}
		retire := w.s(func(_ context.Context, p *puppet) error {
			p.Deactivate()
			return nil
		})
		ctx, pool := granary.PlaceOn(t.Context(), w.hosts[0].ID()), GetWorker(w.caller, "pool")
		var group errgroup.Group
		for range 3 {
			group.Go(func() (err error) {
				for i := 0; i < 300 && err == nil; i++ {
					err = pool.Do(ctx, retire)
				}
				return err
			})
		}
		check(t, group.Wait())
		w.wantEvents(t)
	})
}

func TestEachCallHearsOfAPanickingConstructor(t *testing.T) {
	everyWay(t, workers(4), func(t *testing.T, w *world) {
		w.onConstruct = func(*puppet) { panic("no parts") }
		for range 5 {
			wantError(t, GetWorker(w.caller, "pool").Do(t.Context(), nothing), granary.ErrNotRun, granary.ErrPanic, "no parts")
		}
	})
}

func TestWorkersCannotHaveState(t *testing.T) {
	local.run(t, setUp{puppets: []granary.HostOption{granary.StatelessWorker(2)}}, func(t *testing.T, w *world) {
		wantError(t, w.puppet("p").Do(t.Context(), nothing), granary.ErrNotRun, "cannot have state")
	})
}

func TestPoolMakesDoWhileAnotherWorkerCannotActivate(t *testing.T) {
	local.run(t, workers(2), func(t *testing.T, w *world) {
		w.onActivate = func(_ context.Context, p *puppet) error {
			if p.life > 1 {
				return ErrEmpty
			}
			return nil
		}
		pool := GetWorker(w.caller, "pool")
		busy := start(func() error { return pool.Do(t.Context(), w.blocking(20*time.Second)) })
		check(t, pool.Do(t.Context(), w.working(0)), <-busy)
		w.wantEvents(t, "1")
		wantEqual(t, "few attempts", w.lives < 20, true)
	})
}
