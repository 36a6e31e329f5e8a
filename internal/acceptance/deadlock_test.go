package acceptance

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
)

func (w *world) deadlocks() (n int64) {
	for _, s := range w.hosts {
		n += s.Stats().Deadlocks
	}
	return n
}

func TestSelfCallFailsAtOnce(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		wantError(t, w.puppet("p").Do(t.Context(), w.calling(nothing, "p")), granary.ErrDeadlock, "Puppet/p.Do → Puppet/p.Do")
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			return p.other("p").Do(context.Background(), nothing)
		})), granary.ErrDeadlock)
		took(t, began, 0, 0)
	})
}

func TestCycleInOneChain(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		began := time.Now()
		err := w.puppet("a").Do(t.Context(), w.calling(nothing, "b", "c", "d", "e", "a"))
		wantError(t, err, granary.ErrDeadlock, "Puppet/a.Do → Puppet/b.Do → Puppet/c.Do → Puppet/d.Do → Puppet/e.Do → Puppet/a.Do")
		took(t, began, 0, time.Second)
		wantEqual(t, "calls failed", w.deadlocks(), 1)
	})
}

func TestCycleOfIndependentChainsFailsExactlyOneCall(t *testing.T) {
	for _, size := range []int{2, 3, 7, 40} {
		everyWay(t, setUp{}, func(t *testing.T, w *world) {
			w.Network().SetDelay(2 * time.Millisecond)
			failures := make(chan error, size)
			var group errgroup.Group
			for i := range size {
				group.Go(func() error {
					return w.puppet(strconv.Itoa(i)).Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
						_ = granary.Sleep(ctx, time.Second)
						if err := p.other(strconv.Itoa((i+1)%size)).Do(ctx, nothing); err != nil {
							failures <- err
						}
						return nil
					}))
				})
			}
			began := time.Now()
			check(t, group.Wait())
			took(t, began, time.Second, 2*time.Second)
			wantEqual(t, "calls failed", len(failures), 1)
			wantError(t, <-failures, granary.ErrDeadlock, granary.ErrNotRun, "Puppet/")
		})
	}
}

func TestCycleThroughAHook(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		w.onActivate = func(ctx context.Context, p *puppet) error {
			if p.key != "child" {
				return nil
			}
			return p.other("parent").Do(ctx, nothing)
		}
		began := time.Now()
		err := w.puppet("parent").Do(t.Context(), w.calling(nothing, "child"))
		wantError(t, err, granary.ErrDeadlock, "Puppet/child.OnActivate", "Puppet/parent.Do")
		took(t, began, 0, time.Second)
		wantEqual(t, "calls failed", w.deadlocks(), 1)
	})
}

func TestCycleThroughATimer(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		result := make(chan error, 1)
		check(t, w.puppet("a").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			p.After(0, func(ctx context.Context) error {
				result <- p.other("b").Do(ctx, w.calling(nothing, "a"))
				return nil
			})
			return nil
		})))
		began := time.Now()
		wantError(t, <-result, granary.ErrDeadlock, "Puppet/a.timer → Puppet/b.Do → Puppet/a.Do")
		took(t, began, 0, time.Second)
	})
}

func TestReaderHeldBackByAWriterThatWaitsForItsCaller(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		readAgain := w.s(func(ctx context.Context, p *puppet) error {
			return errors.Join(granary.Sleep(ctx, time.Second), p.other("p").Read(ctx, nothing))
		})
		check(t, w.puppet("p").Read(t.Context(), readAgain))
		reader := start(func() error { return w.puppet("p").Read(t.Context(), readAgain) })
		check(t, w.puppet("p").Do(t.Context(), nothing))
		wantError(t, <-reader, granary.ErrDeadlock)
	})
}

func TestCycleThroughOwnGoroutines(t *testing.T) {
	for name, set := range map[string]setUp{"plain": {}, "reentrant": reentrant} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, set, func(t *testing.T, w *world) {
				began := time.Now()
				wantError(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
					group, ctx := errgroup.WithContext(ctx)
					group.Go(func() error { return p.other("b").Do(ctx, w.calling(nothing, "a")) })
					return group.Wait()
				})), granary.ErrDeadlock)
				took(t, began, 0, time.Second)
				wantEqual(t, "calls failed", w.deadlocks(), 1)
			})
		})
	}
}

func TestCallbackIntoAnUpdate(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		wantError(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			return p.tally.Update(ctx, func(*tally) error { return p.other("b").Do(ctx, w.calling(nothing, "a")) })
		})), granary.ErrDeadlock)
	})
}

func TestPoolDeadlocksOnlyWhenEveryWorkerWaitsForIt(t *testing.T) {
	everyWay(t, workers(2), func(t *testing.T, w *world) {
		ctx := granary.PlaceOn(t.Context(), w.hosts[0].ID())
		pool := GetWorker(w.caller, "pool")
		recurse := w.s(func(ctx context.Context, p *puppet) error {
			return errors.Join(granary.Sleep(ctx, time.Second), GetWorker(p.Grain, "pool").Do(ctx, nothing))
		})
		slow := start(func() error { return pool.Do(ctx, w.calling(w.blocking(5*time.Second), "slow")) })
		check(t, pool.Do(ctx, recurse), <-slow)

		first, second := start(func() error { return pool.Do(ctx, recurse) }), start(func() error { return pool.Do(ctx, recurse) })
		began := time.Now()
		wantError(t, errors.Join(<-first, <-second), granary.ErrDeadlock, "Worker/pool.Do")
		took(t, began, time.Second, 2*time.Second)
		wantEqual(t, "calls failed", w.deadlocks(), 1)
	})
}

func TestSlowCallsAreNotDeadlocks(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		// Two branches of one request meet at a grain that is waiting on a slow one.
		visit := w.s(func(ctx context.Context, p *puppet) error {
			return errors.Join(w.note("in"), p.other("slow").Do(ctx, w.blocking(5*time.Second)), w.note("out"))
		})
		check(t, w.puppet("root").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			branch := func(via string) func(context.Context) error {
				return func(ctx context.Context) error { return p.other(via).Do(ctx, w.calling(visit, "shared")) }
			}
			return granary.All(ctx, branch("left"), branch("right"))
		})))
		w.wantEvents(t, "in", "out", "in", "out")

		// Calls back that the request does not wait for: one-way, detached, or
		// merely waiting for a turn that will be given up.
		detached := make(chan error, 2)
		check(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			go func() { detached <- p.other("a").Do(context.WithoutCancel(ctx), nothing) }()
			go func() { detached <- p.other("a").Weave(ctx, nothing) }()
			err := p.other("c").Tell(ctx, w.calling(w.noting("told"), "a"))
			time.Sleep(3 * time.Second)
			return errors.Join(err, granary.Sleep(ctx, 3*time.Second))
		})), <-detached, <-detached)
		w.wantEvents(t, "in", "out", "in", "out", "told")
		wantEqual(t, "calls failed", w.deadlocks(), 0)
	})
}

func TestCallDepthIsBounded(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		var recurse int
		recurse = w.s(func(ctx context.Context, p *puppet) error { return p.other(strconv.Itoa(p.scratch%7)).Do(ctx, recurse) })
		wantError(t, w.puppet("p").Do(t.Context(), recurse), granary.ErrOverloaded, "the limit is 256 (Limits.Depth)")
	})
}

func TestCallBackAfterTheCallerHasLeftIsNoDeadlock(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		report := w.s(func(ctx context.Context, p *puppet) error {
			time.Sleep(2 * time.Second)
			return p.other("a").Do(context.WithoutCancel(ctx), w.noting("reported"))
		})
		check(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			short, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_ = p.other("b").Do(short, report)
			return granary.Sleep(ctx, 5*time.Second)
		})))
		w.wantEvents(t, "reported")
	})
}

func TestDetachedGoroutineWithItsOwnTimeoutIsNoDeadlock(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		detached := make(chan error, 1)
		check(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			own, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			go func() {
				defer cancel()
				time.Sleep(time.Second)
				detached <- p.other("a").Do(own, nothing)
			}()
			return granary.Sleep(ctx, 5*time.Second)
		})), <-detached)
	})
}

func TestTurnKeptForSomethingElseIsNoDeadlock(t *testing.T) {
	for name, keep := range map[string]script{
		"WaitGroup": func(context.Context, *puppet) error {
			var group errgroup.Group
			group.Go(func() error { time.Sleep(3 * time.Second); return nil })
			return group.Wait()
		},
		"Update": func(ctx context.Context, p *puppet) error {
			return p.tally.Update(ctx, func(*tally) error { return granary.Sleep(ctx, 3*time.Second) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, reentrant, func(t *testing.T, w *world) {
				callBack := w.s(func(ctx context.Context, p *puppet) error {
					time.Sleep(time.Second)
					return p.other("a").Do(ctx, nothing)
				})
				check(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
					return granary.All(ctx,
						func(ctx context.Context) error { return p.other("b").Do(ctx, callBack) },
						func(ctx context.Context) error { return keep(ctx, p) })
				})))
			})
		})
	}
}

func TestCycleThroughARequestThatWantsItsTurnBack(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		first := start(func() error {
			return w.puppet("b").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error { return p.other("a").Weave(ctx, w.napping()) }))
		})
		began := time.Now()
		wantError(t, w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			return p.tally.Update(ctx, func(*tally) error { return p.other("b").Do(ctx, nothing) })
		})), granary.ErrDeadlock)
		took(t, began, time.Second, 2*time.Second)
		check(t, <-first)
	})
}

func TestTwoGrainsThatEachKeepTheirTurn(t *testing.T) {
	everyWay(t, reentrant, func(t *testing.T, w *world) {
		call := func(from, to string) <-chan error {
			return start(func() error {
				return w.puppet(from).Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
					time.Sleep(time.Second)
					var group errgroup.Group
					group.Go(func() error { return p.other(to).Do(ctx, nothing) })
					return group.Wait()
				}))
			})
		}
		a, b := call("a", "b"), call("b", "a")
		wantError(t, errors.Join(<-a, <-b), granary.ErrDeadlock, "keeps its turn")
		wantEqual(t, "calls failed", w.deadlocks(), 1)
		wantEqual(t, "it is logged", len(w.noted()) == 0 && strings.Contains(w.log(), "break a deadlock"), true)
	})
}
