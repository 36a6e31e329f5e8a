package acceptance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
)

// sleeping returns a script that waits through the runtime between two notes.
func (w *world) sleeping(name string, d time.Duration) int {
	return w.s(func(ctx context.Context, _ *puppet) error {
		_ = w.note(name + " begins")
		return errors.Join(granary.Sleep(ctx, d), w.note(name+" ends"))
	})
}

// blocking returns a script that keeps its turn for d, ignoring its context.
func (w *world) blocking(d time.Duration) int {
	return w.s(func(context.Context, *puppet) error {
		time.Sleep(d)
		return nil
	})
}

// took checks how much virtual time has passed since began.
func took(t *testing.T, began time.Time, least, most time.Duration) {
	t.Helper()
	if d := time.Since(began); d < least || d > most {
		t.Fatalf("took %v, want %v to %v", d, least, most)
	}
}

func TestReadersRunTogetherAndAWaitingWriterHoldsBackLaterOnes(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		p, ctx := w.puppet("p"), t.Context()
		calls := []<-chan error{
			start(func() error { return p.Read(ctx, w.sleeping("reader 1", 1*time.Second)) }),
			start(func() error { return p.Read(ctx, w.sleeping("reader 2", 2*time.Second)) }),
			start(func() error { return p.Do(ctx, w.sleeping("writer", time.Second)) }),
			start(func() error { return p.Read(ctx, w.sleeping("reader 3", time.Second)) }),
		}
		for _, call := range calls {
			check(t, <-call)
		}
		w.wantEvents(t, "reader 1 begins", "reader 2 begins", "reader 1 ends", "reader 2 ends",
			"writer begins", "writer ends", "reader 3 begins", "reader 3 ends")
	})
}

func TestOneWayCallsRunInOrderAfterTheirCallerHasGone(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		began := time.Now()
		check(t, w.puppet("p").Tell(ctx, w.blocking(time.Second)))
		var want []string
		for i := range 100 {
			want = append(want, strconv.Itoa(i))
			check(t, w.puppet("p").Tell(ctx, w.s(func(ctx context.Context, p *puppet) error {
				if i%10 == 0 {
					p.Deactivate() // the order outlasts the activation
				}
				return w.note(strconv.Itoa(i) + strings.TrimSuffix(fmt.Sprint(ctx.Err()), "<nil>"))
			})))
		}
		took(t, began, 0, 0)
		cancel()
		time.Sleep(2 * time.Second)
		w.wantEvents(t, want...)
	})
}

func TestCalleeContext(t *testing.T) {
	type private struct{}
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		seen := make(chan context.Context, 1)
		keep := w.s(func(ctx context.Context, _ *puppet) error {
			seen <- ctx
			return ctx.Err()
		})
		wantDeadline := func(in time.Duration) context.Context {
			t.Helper()
			ctx := <-seen
			deadline, _ := ctx.Deadline()
			wantEqual(t, "time left", time.Until(deadline), in)
			wantEqual(t, "a value of the caller's", ctx.Value(private{}), nil)
			<-ctx.Done()
			wantError(t, ctx.Err(), context.Canceled)
			return ctx
		}
		ctx := granary.WithMetadata(context.WithValue(t.Context(), private{}, 1), "tenant", "acme")
		check(t, w.puppet("a").Do(ctx, keep))
		wantDeadline(30 * time.Second)
		check(t, w.puppet("a").Brief(ctx, keep))
		wantDeadline(2 * time.Second)

		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		check(t, w.puppet("a").Do(ctx, w.s(func(ctx context.Context, p *puppet) error {
			return p.other("b").Do(granary.WithMetadata(ctx, "step", "2"), keep)
		})))
		nested := wantDeadline(time.Hour)
		wantEqual(t, "metadata", fmt.Sprint(granary.AllMetadata(nested)), "map[step:2 tenant:acme]")
	})
}

func TestDeadlineIsKeptThoughTheCalleeIgnoresIt(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := w.puppet("a").Do(ctx, w.s(func(ctx context.Context, _ *puppet) error {
			time.Sleep(5 * time.Second)
			return w.note(ctx.Err().Error())
		}))
		wantError(t, err, granary.ErrUnknownOutcome, context.DeadlineExceeded)
		took(t, began, time.Second, time.Second)

		began = time.Now()
		wantError(t, w.puppet("b").Brief(t.Context(), w.blocking(3*time.Second)), granary.ErrUnknownOutcome, context.DeadlineExceeded)
		took(t, began, 2*time.Second, 2*time.Second)
		time.Sleep(5 * time.Second)
		w.wantEvents(t, "context deadline exceeded")
	})
}

func TestCallsTimeOutAfterThirtySeconds(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		wantError(t, w.puppet("p").Do(t.Context(), w.sleeping("call", time.Hour)), granary.ErrUnknownOutcome, context.DeadlineExceeded)
		took(t, began, 30*time.Second, 31*time.Second)
	})
}

func TestCancellationReachesTheWholeChain(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		call := start(func() error {
			return w.puppet("a").Do(ctx, w.s(func(ctx context.Context, p *puppet) error {
				return p.other("b").Do(ctx, w.s(func(ctx context.Context, _ *puppet) error {
					<-ctx.Done()
					return errors.Join(w.note(ctx.Err().Error()), ctx.Err())
				}))
			}))
		})
		cancel()
		wantError(t, <-call, granary.ErrUnknownOutcome, context.Canceled)
		w.wantEvents(t, "context canceled")
		wantError(t, w.puppet("a").Do(ctx, w.noting("too late")), granary.ErrNotRun, context.Canceled)
	})
}

func TestCallThatExpiresInLineNeverRuns(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		p := w.puppet("p")
		long, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		first := start(func() error { return p.Do(long, w.blocking(time.Minute)) })
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		cancelled, cancelNow := context.WithCancel(t.Context())
		calls := []<-chan error{
			start(func() error { return p.Do(cancelled, w.noting("cancelled")) }),
			start(func() error { return p.Do(short, w.noting("short")) }),
			start(func() error { return p.Do(context.Background(), w.noting("default")) }),
		}
		began := time.Now()
		cancelNow()
		for i, after := range []time.Duration{0, time.Second, 30 * time.Second} {
			if err := <-calls[i]; !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("call %d: %v", i, err)
			}
			took(t, began, after, after+300*time.Millisecond)
		}
		check(t, <-first, p.Do(t.Context(), w.noting("next")))
		w.wantEvents(t, "next")
	})
}

func TestPanicDiscardsTheActivationAndNothingElse(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		w.onDeactivate = func(ctx context.Context, p *puppet, reason granary.Reason) error {
			if reason == granary.ReasonFailed {
				_ = w.note(fmt.Sprint("write refused: ", p.tally.Write(ctx) != nil))
			}
			return nil
		}
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		before := w.inspect(t, "p")
		err := w.puppet("p").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			p.tally.Value.N = 99
			panic("boom")
		}))
		wantError(t, err, granary.ErrUnknownOutcome, granary.ErrPanic, "boom", "Puppet/p.Do")
		after := w.inspect(t, "p")
		wantEqual(t, "state", after.n, 1)
		wantEqual(t, "a new activation", after.life > before.life, true)
		w.wantEvents(t, "write refused: true")
		wantEqual(t, "the stack is logged", strings.Contains(w.log(), "calls_test.go"), true)
	})
}

func TestGoexitIsContained(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := w.puppet("p").Do(ctx, w.s(func(context.Context, *puppet) error {
			runtime.Goexit()
			return nil
		}))
		wantError(t, err, granary.ErrUnknownOutcome, granary.ErrPanic, "Goexit")
		check(t, w.puppet("p").Do(ctx, nothing))
	})
}

func TestSuccessorStartsAfterOnDeactivateHasEnded(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		w.onActivate = func(_ context.Context, p *puppet) error {
			return w.note(fmt.Sprint("activate with ", p.tally.Value.N))
		}
		w.onDeactivate = func(ctx context.Context, p *puppet, reason granary.Reason) error {
			return errors.Join(granary.Sleep(ctx, time.Second), increment(ctx, p), w.note("deactivated: "+reason.String()))
		}
		check(t, w.puppet("p").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			p.Deactivate()
			return w.note("first")
		})))
		check(t, w.puppet("p").Do(t.Context(), w.noting("second")))
		w.wantEvents(t, "activate with 0", "first", "deactivated: requested", "activate with 1", "second")
	})
}

func TestSlowFailingActivationAnswersEveryWaitingCall(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		var attempts atomic.Int32
		var healthy atomic.Bool
		w.onActivate = func(ctx context.Context, _ *puppet) error {
			if healthy.Load() {
				return nil
			}
			if attempts.Add(1) == 1 {
				_ = granary.Sleep(ctx, 5*time.Second)
			}
			return ErrEmpty
		}
		errs := make([]error, 10_050)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { errs[i] = w.puppet("p").Do(t.Context(), nothing) })
		}
		wg.Wait()
		overloaded := 0
		for _, err := range errs {
			if errors.Is(err, granary.ErrOverloaded) {
				overloaded++
				wantError(t, err, granary.ErrNotRun, "Limits.GrainCalls")
			} else {
				wantError(t, err, granary.ErrNotRun, ErrEmpty, "OnActivate")
			}
		}
		wantEqual(t, "overloaded calls", overloaded, 50)
		wantEqual(t, "attempts", attempts.Load(), 1)

		for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(5 * time.Millisecond) {
			wantError(t, w.puppet("p").Do(t.Context(), nothing), granary.ErrNotRun, ErrEmpty)
		}
		if n := attempts.Load(); n < 5 || n > 12 {
			t.Fatalf("%d attempts to activate in 10 s, want about 10", n)
		}
		healthy.Store(true)
		time.Sleep(5 * time.Second)
		check(t, w.puppet("p").Do(t.Context(), nothing), w.Audit())
	})
}

func TestDeactivateInsideOnActivateIsAnError(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		w.onActivate = func(_ context.Context, p *puppet) error {
			p.Deactivate()
			return w.note("activate")
		}
		wantError(t, w.puppet("p").Do(t.Context(), nothing), granary.ErrNotRun, "Deactivate while it was activating")
		time.Sleep(time.Minute)
		w.wantEvents(t, "activate")
		check(t, w.Audit())
	})
}

func TestUnknownTypeIsAQuickError(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		_, err := GetShelf(w.caller, "s").Sum(t.Context())
		wantError(t, err, granary.ErrNotRun, "no silo hosts the grain type Shelf")
		took(t, began, 0, 0)
	})
}

func TestFiltersNestAroundCalls(t *testing.T) {
	var current atomic.Pointer[world]
	noting := func(name string) granary.Filter {
		return func(ctx context.Context, call granary.Call, next func(context.Context) error) error {
			load, _ := granary.Arg[[]byte](call, "load")
			_ = current.Load().note(fmt.Sprintf("%s %v.%s(%s) %s", name, call.Grain, call.Method, load, granary.Metadata(ctx, "via")))
			switch string(load) {
			case "refuse " + name:
				return ErrEmpty
			case "swallow " + name:
				return nil
			}
			return next(granary.WithMetadata(ctx, "via", name))
		}
	}
	everyWay(t, setUp{configure: func(c *granary.Config) {
		c.Outgoing, c.Incoming = []granary.Filter{noting("out1"), noting("out2")}, []granary.Filter{noting("in")}
	}}, func(t *testing.T, w *world) {
		current.Store(w)
		method := w.s(func(ctx context.Context, _ *puppet) error { return w.note("method " + granary.Metadata(ctx, "via")) })
		check(t, w.puppet("p").Carry(t.Context(), method, []byte("x")))
		w.wantEvents(t, "out1 Puppet/p.Carry(x) ", "out2 Puppet/p.Carry(x) out1", "in Puppet/p.Carry(x) out2", "method in")

		never := w.s(func(context.Context, *puppet) error { panic("a filter let it through") })
		for _, name := range []string{"out2", "in"} {
			wantError(t, w.puppet("p").Carry(t.Context(), never, []byte("refuse "+name)), ErrEmpty)
			wantError(t, w.puppet("p").Carry(t.Context(), never, []byte("swallow "+name)), "a filter returned nil")
		}
	})
}

func TestOversizedMetadataIsRefused(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		ctx := granary.WithMetadata(t.Context(), "k", strings.Repeat("v", 17<<10))
		wantError(t, w.puppet("p").Do(ctx, nothing), granary.ErrNotRun, "request metadata", "16384")
	})
}

type misspelt struct{ counter }

func (*misspelt) OnDeactivate(context.Context) error { return nil }

type byValue struct{ *counter }

func (*byValue) OnActivate(context.Context) error { return nil }

func TestHookThatWouldNeverRunIsRefused(t *testing.T) {
	objects := map[string]Counter{"reason granary.Reason) error": &misspelt{}, "pointer receiver": byValue{}, "returned nil": nil}
	host := HostCounter(func(_ *granary.Grain, key string) Counter { return objects[key] })
	local.run(t, setUp{more: []granary.GrainType{host}}, func(t *testing.T, w *world) {
		for want := range objects {
			_, err := GetCounter(w.caller, want).Add(t.Context(), 1)
			wantError(t, errors.New(strings.SplitN(err.Error(), "failed to activate", 2)[1]), want)
		}
	})
}
