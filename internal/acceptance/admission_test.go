package acceptance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
)

var reentrant = setUp{puppets: []granary.HostOption{granary.Reentrant()}}

// calling returns a script that calls Do on each key in turn, one inside the
// other, and at the end runs last.
func (w *world) calling(last int, keys ...string) int {
	if len(keys) == 0 {
		return last
	}
	rest := w.calling(last, keys[1:]...)
	return w.s(func(ctx context.Context, p *puppet) error { return p.other(keys[0]).Do(ctx, rest) })
}

func TestInterleavingCallRunsOnlyWhereTheOpenOneWaits(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		p, ctx := w.puppet("p"), t.Context()
		long := start(func() error {
			return p.Do(ctx, w.s(func(ctx context.Context, _ *puppet) error {
				time.Sleep(time.Second) // not through the runtime, so it keeps the turn
				return errors.Join(w.note("first turn"), granary.Sleep(ctx, time.Second), w.note("second turn"))
			}))
		})
		next := start(func() error { return p.Do(ctx, w.noting("next")) })
		check(t, p.Weave(ctx, w.noting("interleaved")), <-long, <-next)
		w.wantEvents(t, "first turn", "interleaved", "second turn", "next")
	})
}

// The open call may be waiting for it in a way that no deadlock detector sees.
func TestDeactivatingGrainAdmitsInterleavingCallsWhileAnOlderOneIsOpen(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		long := start(func() error {
			return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				p.Deactivate()
				return errors.Join(granary.Sleep(ctx, 10*time.Second), w.note("last turn"))
			}))
		})
		check(t, w.puppet("p").Weave(t.Context(), w.noting("interleaved")), <-long)
		w.wantEvents(t, "interleaved", "last turn")
	})
}

func TestInterleavingCallSeesItsCancellationAtOnce(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		long := start(func() error { return w.puppet("p").Do(t.Context(), w.sleeping("long", 20*time.Second)) })
		ctx, cancel := context.WithCancel(t.Context())
		short := start(func() error { return w.puppet("p").Weave(ctx, w.sleeping("short", 20*time.Second)) })
		cancel()
		wantError(t, <-short, granary.ErrUnknownOutcome, context.Canceled)
		w.wantEvents(t, "long begins", "short begins", "short ends")
		check(t, <-long)
	})
}

func TestMayInterleave(t *testing.T) {
	set := setUp{puppets: []granary.HostOption{granary.MayInterleave(func(call granary.Call) bool {
		load, _ := granary.Arg[[]byte](call, "load")
		if string(load) == "panic" {
			panic("bad predicate")
		}
		return string(load) == "yes"
	})}}
	everyWay(t, set, func(t *testing.T, w *world) {
		carry := func(load string) func() error {
			return func() error { return w.puppet("p").Carry(t.Context(), w.napping(), []byte(load)) }
		}
		for _, c := range []struct {
			first, second string
			want          time.Duration
		}{{"yes", "no", time.Second}, {"no", "yes", time.Second}, {"no", "no", 2 * time.Second}} {
			began := time.Now()
			first, second := start(carry(c.first)), start(carry(c.second))
			check(t, <-first, <-second)
			took(t, began, c.want, c.want)
		}
		life, began := w.inspect(t, "p").life, time.Now()
		open := start(carry("no"))
		wantError(t, carry("panic")(), granary.ErrNotRun, granary.ErrPanic, "bad predicate")
		took(t, began, 0, 0)
		check(t, <-open)
		wantEqual(t, "activation", w.inspect(t, "p").life, life)
	})
}

// napping returns a script that waits a second through the runtime.
func (w *world) napping() int {
	return w.s(func(ctx context.Context, _ *puppet) error { return granary.Sleep(ctx, time.Second) })
}

func TestAllowReentryAdmitsItsChainToThatGrainOnly(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		allowing := func(rest int) int {
			return w.s(func(ctx context.Context, p *puppet) error { return p.other("b").Do(granary.AllowReentry(ctx), rest) })
		}
		check(t, w.puppet("a").Do(t.Context(), allowing(w.calling(w.noting("re-entered"), "a"))))
		err := w.puppet("a").Do(t.Context(), allowing(w.calling(w.noting("never"), "a", "b")))
		wantError(t, err, granary.ErrDeadlock, "Puppet/b.Do → Puppet/a.Do → Puppet/b.Do")

		// Another chain stays out meanwhile.
		open := start(func() error { return w.puppet("a").Do(t.Context(), allowing(w.sleeping("b", time.Second))) })
		check(t, w.puppet("c").Do(t.Context(), w.calling(w.noting("stranger"), "a")), <-open)
		w.wantEvents(t, "re-entered", "b begins", "b ends", "stranger")
	})
}

func TestAllRunsItsFunctionsInOrderUnderTheTurn(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		err := w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			var fns []func(context.Context) error
			for i := range 3 {
				fns = append(fns, func(ctx context.Context) error {
					_ = w.note(fmt.Sprint("start ", i))
					err := p.other(fmt.Sprint(i)).Do(ctx, w.blocking(time.Duration(3-i)*time.Second))
					p.scratch++
					if err = errors.Join(err, increment(ctx, p), w.note(fmt.Sprint("end ", i))); i == 2 {
						return errors.Join(err, ErrEmpty)
					}
					return err
				})
			}
			return granary.All(ctx, fns...)
		}))
		wantError(t, err, ErrEmpty)
		took(t, began, 3*time.Second, 3*time.Second)
		w.wantEvents(t, "start 0", "start 1", "start 2", "end 2", "end 1", "end 0")
		wantEqual(t, "writes", w.inspect(t, "p").n, 3)
	})
}

func TestAllClaimsNotRunOnlyIfNothingRan(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		fine := func(ctx context.Context) error { return w.puppet("p").Do(ctx, nothing) }
		refused := func(ctx context.Context) error { return w.puppet(strings.Repeat("k", 2000)).Do(ctx, nothing) }
		wantError(t, granary.All(t.Context(), refused, refused), granary.ErrNotRun)
		wantError(t, granary.All(t.Context(), fine, refused), "the limit is 1024")
		check(t, granary.All(t.Context()))
	})
}

func TestPanicInsideAllOrAwaitIsContained(t *testing.T) {
	boom := func(context.Context) error { panic("boom") }
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, _ *puppet) error {
			return granary.All(ctx, func(ctx context.Context) error { return granary.Sleep(ctx, time.Hour) }, boom)
		})), granary.ErrUnknownOutcome, granary.ErrPanic, "boom")
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, _ *puppet) error {
			return granary.Await(ctx, boom)
		})), granary.ErrUnknownOutcome, granary.ErrPanic, "boom")
		check(t, w.puppet("p").Do(t.Context(), nothing))
	})
}

func TestOwnGoroutinesNeverGiveUpTheTurn(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		fanOut := start(func() error {
			return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				group, ctx := errgroup.WithContext(ctx)
				for i := range 5 {
					group.Go(func() error {
						return errors.Join(p.other(fmt.Sprint(i)).Do(ctx, w.blocking(time.Second)), granary.Sleep(ctx, time.Second))
					})
				}
				return errors.Join(group.Wait(), w.note("fan-out"))
			}))
		})
		check(t, w.puppet("p").Do(t.Context(), w.noting("other")), <-fanOut)
		w.wantEvents(t, "fan-out", "other")
	})
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		update := w.s(func(ctx context.Context, p *puppet) error {
			return p.tally.Update(ctx, func(v *tally) error {
				n := v.N
				err := errors.Join(p.other("helper").Do(ctx, w.napping()), granary.Sleep(ctx, time.Millisecond))
				v.N = n + 1
				return err
			})
		})
		var group errgroup.Group
		for range 20 {
			group.Go(func() error { return w.puppet("p").Do(t.Context(), update) })
		}
		check(t, group.Wait())
		w.deactivate(t, "p")
		wantEqual(t, "updates", w.inspect(t, "p").n, 20)
	})
}

func TestDrainingGrainAdmitsTheCallbackThatItWaitsFor(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		callBack := w.s(func(ctx context.Context, p *puppet) error { return p.other("a").Weave(ctx, w.noting("callback")) })
		check(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			p.Deactivate()
			return p.other("b").Do(ctx, callBack)
		})))
		w.wantEvents(t, "callback")
	})
}

func TestBusyReentrantGrainStillDeactivates(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		before := w.inspect(t, "p").life
		callBack := w.s(func(ctx context.Context, p *puppet) error {
			return errors.Join(granary.Sleep(ctx, time.Second), p.other("p").Do(ctx, nothing))
		})
		var group errgroup.Group
		for i := range 40 {
			group.Go(func() error { return w.puppet("p").Do(t.Context(), w.calling(callBack, fmt.Sprint(i))) })
			if time.Sleep(300 * time.Millisecond); i == 5 {
				w.deactivate(t, "p")
			}
		}
		wantEqual(t, "a new activation under load", w.inspect(t, "p").life > before, true)
		check(t, group.Wait())
	})
}

func TestAllTakesTurnsEvenWithAContextThatNamesNoRequest(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		check(t, w.puppet("p").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			fn := func(ctx context.Context) error {
				_ = w.note("in")
				time.Sleep(time.Second)
				_ = w.note("out")
				p.scratch++
				err := errors.Join(p.other(fmt.Sprint(p.scratch)).Do(ctx, w.blocking(5*time.Second)), granary.Sleep(ctx, 5*time.Second))
				p.scratch++
				return err
			}
			return granary.All(context.Background(), fn, fn)
		})))
		w.wantEvents(t, "in", "out", "in", "out")
		took(t, began, 12*time.Second, 12*time.Second)
	})
}

func TestCallLetBackInByOnDeactivateCannotOutliveIt(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		straggle := w.s(func(ctx context.Context, p *puppet) error {
			_ = granary.Await(ctx, func(context.Context) error { time.Sleep(5 * time.Second); return nil })
			return w.note(fmt.Sprint("write refused: ", increment(ctx, p) != nil))
		})
		w.onDeactivate = func(ctx context.Context, p *puppet, _ granary.Reason) error {
			if p.life != 1 {
				return nil
			}
			ctx, cancel := context.WithTimeout(granary.AllowReentry(ctx), time.Second)
			defer cancel()
			return p.other("b").Do(ctx, w.calling(straggle, "a"))
		}
		w.deactivate(t, "a")
		w.inspect(t, "a")
		time.Sleep(10 * time.Second)
		w.wantEvents(t, "write refused: true")
		check(t, w.puppet("a").Do(t.Context(), w.s(increment)))
	})
}
