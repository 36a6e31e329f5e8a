package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
)

func TestRacingFirstCallsMeetOneActivation(t *testing.T) {
	remote.run(t, setUp{puppets: []granary.HostOption{granary.Reentrant()}}, func(t *testing.T, w *world) {
		w.Network().SetDelay(5 * time.Millisecond)
		w.onActivate = func(_ context.Context, p *puppet) error {
			if p.key[0] == 't' {
				return w.note(p.key)
			}
			return nil
		}
		errs := make([]error, 100)
		var wg sync.WaitGroup
		for i := range errs {
			host := w.hosts[i%len(w.hosts)]
			wg.Go(func() {
				errs[i] = GetPuppet(host, fmt.Sprint("caller", i)).Do(granary.PlaceOn(t.Context(), host.ID()), w.s(func(ctx context.Context, p *puppet) error {
					var calls []func(context.Context) error
					for target := range 10 {
						calls = append(calls, func(ctx context.Context) error {
							return p.other(fmt.Sprint("t", target)).Do(granary.PlaceOn(ctx, p.Silo()), w.s(increment))
						})
					}
					return granary.All(ctx, calls...)
				}))
			})
		}
		wg.Wait()
		check(t, append(errs, w.Audit())...)
		wantEqual(t, "activations of the ten", len(w.noted()), 10)
		for target := range 10 {
			wantEqual(t, "calls", w.inspect(t, fmt.Sprint("t", target)).n, 100)
		}
	})
}

func TestPlaceOnIsAHintForOneCall(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		late := w.Add() // the caller may not have heard of it yet
		nestedSilos := map[granary.SiloID]bool{}
		for i := range 30 {
			key := strconv.Itoa(i)
			check(t, w.puppet(key).Do(granary.PlaceOn(t.Context(), late.ID()), w.s(func(ctx context.Context, p *puppet) error {
				return p.other("nested"+key).Do(ctx, nothing)
			})))
			check(t, w.puppet(key).Do(granary.PlaceOn(t.Context(), w.hosts[0].ID()), nothing))
			wantEqual(t, "home", w.inspect(t, key).silo, late.ID())
			nestedSilos[w.inspect(t, "nested"+key).silo] = true
		}
		wantEqual(t, "nested calls are spread", len(nestedSilos) > 1, true)
		check(t, w.puppet("elsewhere").Do(granary.PlaceOn(t.Context(), w.caller.ID()), nothing), w.Audit())
	})
}

func TestStaleAddressReachesAFreshActivationOnce(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		ctx := t.Context()
		for i, call := range []func(PuppetRef, context.Context, int) error{PuppetRef.Do, PuppetRef.Tell} {
			for n := range 12 {
				key := fmt.Sprint(i, "-", n)
				from, to := w.hosts[n%3], w.hosts[(n+1)%3]
				check(t, call(w.puppet(key), granary.PlaceOn(ctx, from.ID()), nothing))
				w.deactivate(t, key)
				time.Sleep(time.Second)
				if n%2 == 0 { // else it is active nowhere
					check(t, GetPuppet(to, key).Do(granary.PlaceOn(ctx, to.ID()), nothing))
				}
				check(t, call(w.puppet(key), ctx, w.s(increment)))
				time.Sleep(time.Second)
				wantEqual(t, "calls of "+key, w.inspect(t, key).n, 1)
			}
		}
		check(t, w.Audit())
	})
}

func TestRollingRestartFailsNoCall(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		w.Network().SetDelay(3 * time.Millisecond)
		const grains = 20
		var stop atomic.Bool
		var acknowledged, told [grains]int
		var errs [grains]error
		var heard atomic.Int64
		write, hear := w.s(increment), w.s(func(context.Context, *puppet) error { heard.Add(1); return nil })
		var wg sync.WaitGroup
		for i := range grains {
			wg.Go(func() {
				for p := w.puppet(strconv.Itoa(i)); !stop.Load() && errs[i] == nil; time.Sleep(5 * time.Millisecond) {
					began := time.Now()
					errs[i] = errors.Join(p.Do(t.Context(), write), p.Tell(t.Context(), hear))
					acknowledged[i]++
					told[i]++
					if waited := time.Since(began); waited > 2*time.Second {
						errs[i] = fmt.Errorf("a call waited %v", waited)
					}
				}
			})
		}
		for _, old := range w.hosts {
			time.Sleep(300 * time.Millisecond)
			w.Add()
			w.Stop(old)
		}
		stop.Store(true)
		wg.Wait()
		check(t, errs[:]...)
		sent := 0
		for i := range grains {
			wantEqual(t, "writes", w.inspect(t, strconv.Itoa(i)).n, acknowledged[i])
			sent += told[i]
		}
		time.Sleep(time.Second)
		wantEqual(t, "one-way calls", heard.Load(), int64(sent))
		check(t, w.Audit())
	})
}

func TestWaitingCallsFollowTheirGrainFromAStoppingSilo(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		host := w.hostOf(t, "p")
		w.onDeactivate = func(ctx context.Context, _ *puppet, reason granary.Reason) error {
			return errors.Join(granary.Sleep(ctx, time.Second), w.note(reason.String()))
		}
		where := w.s(func(_ context.Context, p *puppet) error { return w.note(fmt.Sprint("moved: ", p.Silo() != host.ID())) })
		calls := []<-chan error{
			start(func() error { return w.puppet("p").Do(t.Context(), w.sleeping("open", time.Second)) }),
			start(func() error { return w.puppet("p").Do(t.Context(), where) }),
			start(func() error { return GetPuppet(host, "p").Do(t.Context(), where) }),
		}
		check(t, w.puppet("p").Tell(t.Context(), where))
		w.Stop(host)
		check(t, <-calls[0], <-calls[1], <-calls[2])
		time.Sleep(time.Second)
		w.wantEvents(t, "open begins", "open ends", "shutdown", "moved: true", "moved: true", "moved: true")
		wantError(t, GetPuppet(host, "p").Do(t.Context(), nothing), granary.ErrNotRun, granary.ErrStopped)
		check(t, host.Stop(t.Context()))
	})
}

func TestLastSiloServesCallsFromOnDeactivate(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.onDeactivate = func(ctx context.Context, p *puppet, _ granary.Reason) error {
			if p.key == "total" {
				return nil
			}
			return p.other("total").Do(ctx, w.s(increment))
		}
		for i := range 50 {
			check(t, w.puppet(strconv.Itoa(i)).Do(t.Context(), nothing))
		}
		w.Stop(w.caller)
		w.caller = w.Add()
		wantEqual(t, "flushes", w.inspect(t, "total").n, 50)
	})
}

func TestGrainsThatWakeEachOtherDoNotHoldUpStop(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.onDeactivate = func(ctx context.Context, p *puppet, _ granary.Reason) error {
			return p.other(map[string]string{"a": "b", "b": "a"}[p.key]).Do(ctx, nothing)
		}
		check(t, w.puppet("a").Do(t.Context(), nothing))
		began := time.Now()
		w.Stop(w.caller)
		took(t, began, 0, 2*time.Second)
	})
}

func TestOnlyRepeatableCallsAreRepeatedAfterACrash(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		doomed := w.hosts[0]
		stall := func(name string) int {
			return w.s(func(ctx context.Context, p *puppet) error {
				if p.Silo() == doomed.ID() {
					return granary.Sleep(ctx, time.Minute)
				}
				return w.note(name)
			})
		}
		ctx := granary.PlaceOn(t.Context(), doomed.ID())
		plain := start(func() error { return w.puppet("a").Do(ctx, stall("plain")) })
		read := start(func() error { return w.puppet("b").Read(ctx, stall("repeated")) })
		redo := start(func() error { return w.puppet("c").Redo(ctx, stall("repeated")) })
		began := time.Now()
		w.Kill(doomed)
		wantError(t, <-plain, granary.ErrUnknownOutcome)
		check(t, <-read, <-redo, w.puppet("a").Do(ctx, nothing))
		took(t, began, 0, 4500*time.Millisecond)
		w.wantEvents(t, "repeated", "repeated")
		check(t, w.Audit())
	})
}

func TestIsolatedSiloRunsNoTurnBesideItsSuccessor(t *testing.T) {
	// Apart, since a tick that stalls keeps the turn, and so stalls the rest.
	t.Run("starting", func(t *testing.T) { isolateWhileBusy(t, time.Second, time.Hour) })
	t.Run("resuming", func(t *testing.T) { isolateWhileBusy(t, time.Hour, time.Second) })
}

func isolateWhileBusy(t *testing.T, tick, nap time.Duration) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		host := w.hostOf(t, "p")
		id := host.ID()
		turn := func(_ context.Context, p *puppet) error { return w.note(fmt.Sprint("old: ", p.Silo() == id)) }
		long, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		open := start(func() error {
			return GetPuppet(host, "p").Weave(long, w.s(func(ctx context.Context, p *puppet) error {
				p.Every(tick, func(ctx context.Context) error { return turn(ctx, p) })
				for granary.Sleep(ctx, nap) == nil {
					_ = turn(ctx, p)
				}
				return increment(ctx, p)
			}))
		})
		w.Isolate(host)
		time.Sleep(15 * time.Second)
		check(t, w.puppet("p").Do(t.Context(), w.s(turn)))
		time.Sleep(3 * time.Second)
		inside := start(func() error { return GetPuppet(host, "p").Do(long, w.s(turn)) })
		time.Sleep(5 * time.Second)
		w.Heal()
		wantError(t, <-open, granary.ErrUnknownOutcome, "no longer a member")
		check(t, <-inside, w.Audit())

		events := w.noted()
		if successor := slices.Index(events, "old: false"); successor < 1 || slices.Contains(events[successor:], "old: true") {
			t.Fatalf("turns: %q", events)
		}
		wantEqual(t, "the silo rejoined under a new ID", host.ID() != id, true)
		wantEqual(t, "count", w.inspect(t, "p").n, 1)
	})
}

func TestGrainThatKeepsTellingItselfDoesNotHoldUpStop(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		var again int
		again = w.s(func(ctx context.Context, p *puppet) error {
			return errors.Join(p.other("p").Tell(ctx, again), granary.Sleep(ctx, 20*time.Millisecond))
		})
		check(t, w.puppet("p").Tell(t.Context(), again))
		time.Sleep(time.Second)
		began := time.Now()
		w.Stop(w.caller)
		took(t, began, 0, 3*time.Second)
	})
}
