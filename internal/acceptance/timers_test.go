package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
)

// setting runs fn on a puppet, typically to set its timers.
func (w *world) setting(t *testing.T, key string, fn func(*puppet)) {
	t.Helper()
	check(t, w.puppet(key).Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
		fn(p)
		return nil
	})))
}

func (w *world) noteDeactivations() {
	began := time.Now()
	w.onDeactivate = func(_ context.Context, p *puppet, reason granary.Reason) error {
		return w.note(fmt.Sprintf("%s %v after %v", p.key, reason, time.Since(began).Truncate(time.Minute)))
	}
}

func TestPeriodCountsFromTheEndOfATickAndCanChange(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		w.setting(t, "p", func(p *puppet) {
			var timer *granary.Timer
			ticks := 0
			timer = p.Every(time.Second, func(ctx context.Context) error {
				_ = w.note(time.Since(began).String())
				switch ticks++; ticks {
				case 2:
					timer.Reset(10 * time.Second)
				case 4:
					timer.Stop()
				}
				return errors.Join(granary.Sleep(ctx, 2*time.Second), ErrEmpty)
			})
			once := p.After(time.Second, func(context.Context) error { return w.note("once") })
			once.Reset(time.Minute)
		})
		time.Sleep(5 * time.Minute)
		w.wantEvents(t, "1s", "4s", "16s", "28s", "once")
		wantEqual(t, "errors are logged", strings.Contains(w.log(), "timer failed"), true)
	})
}

func TestTimersDueTogetherNeverOverlap(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.setting(t, "p", func(p *puppet) {
			var timers [4]*granary.Timer
			for i := range timers {
				timers[i] = p.Every(time.Second+time.Duration(i), func(ctx context.Context) error {
					_ = w.note(fmt.Sprint(i, " begins"))
					err := granary.Sleep(ctx, time.Second)
					timers[i].Stop()
					timers[3].Stop() // its tick is already in line
					return errors.Join(err, w.note(fmt.Sprint(i, " ends")))
				})
			}
		})
		time.Sleep(1500 * time.Millisecond)
		check(t, w.puppet("p").Do(t.Context(), w.noting("request")))
		time.Sleep(time.Minute)
		w.wantEvents(t, "0 begins", "0 ends", "1 begins", "1 ends", "2 begins", "2 ends", "request")
	})
}

func TestTimerCallsItsOwnGrainWhileItDeactivates(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		w.noteDeactivations()
		w.setting(t, "p", func(p *puppet) {
			p.Every(time.Second, func(ctx context.Context) error {
				_ = granary.Sleep(ctx, time.Second)
				return w.note(fmt.Sprint("deadlock: ", errors.Is(p.other("p").Do(ctx, nothing), granary.ErrDeadlock)))
			}, granary.Interleave())
		})
		time.Sleep(1500 * time.Millisecond)
		w.deactivate(t, "p")
		time.Sleep(50 * time.Second)
		w.wantEvents(t, "deadlock: true", "p requested after 0s")
	})
}

func TestOpenRequestGetsItsInterleavingTickDuringStop(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		open := start(func() error {
			return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				ticked := make(chan error, 1)
				p.After(3*time.Second, func(context.Context) error { ticked <- nil; return nil }, granary.Interleave())
				return granary.Await(ctx, func(context.Context) error { return <-ticked })
			}))
		})
		w.Stop(w.caller)
		check(t, <-open)
	})
}

func TestCollection(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.noteDeactivations()
		tick := func(ctx context.Context) error { return granary.Sleep(ctx, 20*time.Second) }
		w.setting(t, "plain", func(*puppet) {})
		w.setting(t, "ticking", func(p *puppet) { p.Every(time.Second, tick) })
		w.setting(t, "alive", func(p *puppet) { p.Every(time.Minute, tick, granary.KeepAlive()) })
		w.setting(t, "delayed", func(p *puppet) { p.DelayDeactivation(20 * time.Minute) })
		w.setting(t, "cancelled", func(p *puppet) { p.DelayDeactivation(1<<63 - 1) })
		w.setting(t, "cancelled", func(p *puppet) { p.DelayDeactivation(0) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		check(t, w.puppet("busy").Do(ctx, w.blocking(17*time.Minute)))
		time.Sleep(16 * time.Minute)
		wantEqual(t, "collected", fmt.Sprintf("%q", slices.Sorted(slices.Values(w.noted()))), fmt.Sprintf("%q", []string{
			"busy idle after 32m0s", "cancelled idle after 15m0s", "delayed idle after 20m0s", "plain idle after 15m0s", "ticking idle after 15m0s",
		}))
		wantEqual(t, "activations left", w.caller.Stats().Activations, 1)
		check(t, w.Audit())
	})
}

func TestAdvanceMovesOnlyTheGrainsClock(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.Advance(24 * time.Hour)
		w.setting(t, "p", func(p *puppet) { _ = w.note(time.Until(p.Now()).String()) })
		w.wantEvents(t, "24h0m0s")
	})
}

func TestResetsDoNotPileUpTicks(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.setting(t, "p", func(p *puppet) {
			timer := p.After(0, func(context.Context) error { return w.note("tick") })
			before := liveHeap()
			for range 50_000 {
				timer.Reset(0)
				time.Sleep(time.Microsecond)
			}
			_ = w.note(fmt.Sprint("grew: ", liveHeap()-before > 2<<20))
		})
		w.wantEvents(t, "grew: false", "tick")
	})
}
