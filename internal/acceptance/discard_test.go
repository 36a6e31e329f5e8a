package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/sim"
)

// lostRequests outlasts any wait of these tests.
var lostRequests = slices.Repeat([]sim.StoreFault{{Kind: sim.RequestLost}}, 1000)

// outlastLease fails the hosts' heartbeats, and nothing else, until their leases have
// long lapsed.
func (w *world) outlastLease() {
	for _, host := range w.hosts {
		w.StoreOf(host).ScriptControl(lostRequests...)
	}
	time.Sleep(6 * time.Second)
}

func TestIdleGrainStartsNoTurnWithoutTheLease(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), nothing))
		w.outlastLease()
		call := start(func() error { return w.puppet("p").Do(t.Context(), w.noting("ran")) })
		time.Sleep(time.Second)
		w.wantEvents(t)
		w.Heal()
		check(t, <-call)
		w.wantEvents(t, "ran")
	})
}

func TestWriteThatOutlastsTheLeaseResumesNoTurn(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.StoreOf(w.caller).ScriptData(sim.StoreFault{Kind: sim.ReplySlow, Delay: 4 * time.Second})
		call := start(func() error {
			return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				return errors.Join(increment(ctx, p), w.note("resumed"))
			}))
		})
		time.Sleep(100 * time.Millisecond)
		w.outlastLease()
		w.wantEvents(t)
		w.Heal()
		check(t, <-call)
		w.wantEvents(t, "resumed")
	})
}

// What is waited for succeeds here, so only the wait itself can tell of the discard.
func TestEveryKindOfWaitFailsOnceDiscarded(t *testing.T) {
	slow := func(context.Context) error {
		time.Sleep(time.Second)
		return nil
	}
	for name, wait := range map[string]script{
		"call":  func(ctx context.Context, p *puppet) error { return p.other("q").Do(ctx, p.world.blocking(time.Second)) },
		"Await": func(ctx context.Context, _ *puppet) error { return granary.Await(ctx, slow) },
		"All": func(ctx context.Context, p *puppet) error {
			return granary.All(ctx, slow, func(context.Context) error { return p.world.note("a later function began") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, setUp{}, func(t *testing.T, w *world) {
				host := w.hostOf(t, "p")
				call := start(func() error {
					return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
						return w.note(fmt.Sprint("failed: ", errors.Is(wait(context.WithoutCancel(ctx), p), granary.ErrUnknownOutcome)))
					}))
				})
				time.Sleep(time.Second / 2)
				wantEqual(t, "discarded", host.Discard(w.puppet("p").ID()), true)
				wantError(t, <-call, granary.ErrUnknownOutcome)
				w.wantEvents(t, "failed: true")
			})
		})
	}
}

// The silo lives on, so its fence does not shut the write out.
func TestSuccessorOnTheSameSiloLoadsAfterTheLastWrite(t *testing.T) {
	t.Run("discarded in mid-write", func(t *testing.T) {
		local.run(t, setUp{}, func(t *testing.T, w *world) {
			w.StoreOf(w.caller).ScriptData(sim.StoreFault{Delay: 4 * time.Second})
			write := start(func() error { return w.puppet("p").Do(t.Context(), w.s(increment)) })
			time.Sleep(100 * time.Millisecond)
			wantEqual(t, "discarded", w.caller.Discard(w.puppet("p").ID()), true)
			wantEqual(t, "what the successor loaded", w.inspect(t, "p").n, 1)
			wantError(t, <-write, granary.ErrUnknownOutcome)
		})
	})
	t.Run("given up while in doubt", func(t *testing.T) {
		local.run(t, setUp{}, func(t *testing.T, w *world) {
			path := w.StoreOf(w.caller)
			path.ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: 35 * time.Second})
			path.ScriptData(lostRequests...) // reads go on working
			time.AfterFunc(40*time.Second, w.Heal)
			wantError(t, w.puppet("p").Do(t.Context(), w.s(increment)), granary.ErrUnknownOutcome)
			wantEqual(t, "what the successor loaded", w.inspect(t, "p").n, 1)
		})
	})
}

func TestPanicOutsideAMethodDiscardsToo(t *testing.T) {
	spoil := func(p *puppet) func(context.Context) error {
		return func(context.Context) error {
			p.tally.Value.N = 99
			panic("boom")
		}
	}
	for name, crash := range map[string]script{
		"timer": func(_ context.Context, p *puppet) error {
			p.After(time.Second, spoil(p))
			return nil
		},
		"All": func(ctx context.Context, p *puppet) error { return granary.All(ctx, spoil(p)) },
	} {
		t.Run(name, func(t *testing.T) {
			local.run(t, setUp{}, func(t *testing.T, w *world) {
				check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
				_ = w.puppet("p").Do(t.Context(), w.s(crash)) // only All's panic reaches the caller
				time.Sleep(2 * time.Second)
				wantEqual(t, "count", w.inspect(t, "p").n, 1)
			})
		})
	}
}
