package acceptance

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
)

func (w *world) records(t *testing.T) []store.Record {
	t.Helper()
	records, err := w.Store().Data().Scan(t.Context(), store.Prefix(keyspace.States.Prefix("default"), 1000))
	check(t, err)
	return records
}

// rewrite stores a record again under a new version, as some other writer would.
func (w *world) rewrite(t *testing.T, r store.Record) {
	t.Helper()
	_, err := store.Apply(t.Context(), w.Store().Data(),
		store.Op{Kind: store.Put, Key: r.Key, If: store.Any, Value: r.Value, Version: store.NewVersion()})
	check(t, err)
}

func (w *world) deactivate(t *testing.T, key string) {
	t.Helper()
	check(t, w.puppet(key).Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
		p.Deactivate()
		return nil
	})))
}

func TestWriteUpdateAndClear(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		step := func(change script) {
			t.Helper()
			report := func(_ context.Context, p *puppet) error { return w.note(fmt.Sprint(p.tally.Exists(), p.tally.Value)) }
			check(t, w.puppet("p").Do(t.Context(), w.s(change)), w.puppet("p").Do(t.Context(), w.s(report)))
			w.deactivate(t, "p")
			check(t, w.puppet("p").Do(t.Context(), w.s(report)))
		}
		step(func(ctx context.Context, p *puppet) error {
			return p.tally.Update(ctx, func(v *tally) error {
				v.N, v.Notes = 1, []string{"kept"}
				return nil
			})
		})
		step(func(ctx context.Context, p *puppet) error {
			err := p.tally.Update(ctx, func(v *tally) error {
				v.N, v.Notes[0] = 2, "spoilt"
				return errors.Join(ErrEmpty, p.tally.Write(ctx))
			})
			return w.note(fmt.Sprint(errors.Is(err, ErrEmpty), strings.Contains(err.Error(), "inside its own Update")))
		})
		step(func(ctx context.Context, p *puppet) error { return p.tally.Clear(ctx) })
		w.wantEvents(t, "true {1 [kept]}", "true {1 [kept]}", "true true", "true {1 [kept]}", "true {1 [kept]}", "false {0 []}", "false {0 []}")
		wantEqual(t, "records", len(w.records(t)), 0)
	})
}

func TestCommitWhoseFateIsInDoubtAppliesOnce(t *testing.T) {
	for name, fault := range map[string]sim.StoreFault{
		"reply lost":   {Kind: sim.ReplyLost},
		"request lost": {Kind: sim.RequestLost},
		"lands late":   {Kind: sim.LandsLate, Delay: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			local.run(t, setUp{}, func(t *testing.T, w *world) {
				w.StoreOf(w.caller).ScriptData(fault)
				check(t, w.puppet("p").Do(t.Context(), w.s(increment)), w.puppet("p").Do(t.Context(), w.s(increment)))
				time.Sleep(5 * time.Second)
				w.deactivate(t, "p")
				wantEqual(t, "count", w.inspect(t, "p").n, 2)
			})
		})
	}
}

func TestConflictDiscardsOnlyTheGrainThatWrote(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("b").Do(t.Context(), w.s(increment)))
		a, b := w.inspect(t, "a"), w.inspect(t, "b")
		w.rewrite(t, w.records(t)[0])
		err := w.puppet("a").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			return p.other("b").Do(ctx, w.s(increment))
		}))
		wantError(t, err, granary.ErrConflict, granary.ErrUnknownOutcome)
		wantEqual(t, "a's activation", w.inspect(t, "a").life, a.life)
		after := w.inspect(t, "b")
		wantEqual(t, "b's activation is new", after.life > b.life, true)
		wantEqual(t, "b's count", after.n, 1)
	})
}

func TestSwallowedWriteErrorStillDiscards(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		w.rewrite(t, w.records(t)[0])
		spoilt := start(func() error {
			return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				time.Sleep(time.Second)
				_ = increment(ctx, p)
				for _, err := range []error{
					p.other("q").Do(ctx, w.noting("called")), p.other("q").Do(context.Background(), w.noting("called")),
					p.tally.Write(ctx), granary.Sleep(ctx, time.Second),
				} {
					_ = w.note(fmt.Sprint(errors.Is(err, granary.ErrNotRun)))
				}
				return nil
			}))
		})
		wantEqual(t, "what a waiting call sees", w.inspect(t, "p").n, 1)
		wantError(t, <-spoilt, granary.ErrUnknownOutcome, granary.ErrConflict)
		w.wantEvents(t, "true", "true", "true", "true")
	})
}

func TestUndecodableRecordFailsItsGrainAndStays(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		w.deactivate(t, "p")
		damaged := w.records(t)[0]
		damaged.Value[len(damaged.Value)-1] ^= 0x55
		w.rewrite(t, damaged)
		before := w.records(t)
		wantError(t, w.puppet("p").Do(t.Context(), w.s(increment)), granary.ErrNotRun, "Puppet/p", "tally")
		wantEqual(t, "the record is untouched", reflect.DeepEqual(w.records(t), before), true)
		check(t, w.puppet("neighbour").Do(t.Context(), w.s(increment)))
	})
}

func TestStateNeedsTheTurn(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		life := w.inspect(t, "p").life
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			return granary.Await(ctx, p.tally.Write)
		})), "does not have the grain's turn")
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			result := make(chan error)
			go func() { result <- p.tally.Clear(ctx) }()
			return <-result
		})), "does not have the grain's turn")
		wantEqual(t, "activation", w.inspect(t, "p").life, life)
		wantEqual(t, "records", len(w.records(t)), 0)
	})
}

func TestMistakesWithNewState(t *testing.T) {
	for want, mistake := range map[string]func(*puppet){
		`two states are named "tally"`: func(p *puppet) { granary.NewState[int](p.Grain, "tally") },
		"the name is empty":            func(p *puppet) { granary.NewState[int](p.Grain, "") },
		"Callback":                     func(p *puppet) { granary.NewState[struct{ Callback func() }](p.Grain, "bad") },
		"until the constructor has returned": func(p *puppet) {
			panic(granary.NewState[int](p.Grain, "early").Write(context.Background()))
		},
	} {
		local.run(t, setUp{}, func(t *testing.T, w *world) {
			w.onConstruct = mistake
			wantError(t, w.puppet("p").Do(t.Context(), nothing), granary.ErrNotRun, want)
		})
	}
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		wantError(t, w.puppet("p").Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			granary.NewState[int](p.Grain, "late")
			return nil
		})), granary.ErrUnknownOutcome, granary.ErrPanic, "belongs in the grain's constructor")
	})
}

func TestStoreOutageStallsCallsAndHarmsNothing(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		before := w.inspect(t, "p")
		for _, s := range append(w.hosts, w.caller) {
			w.StoreOf(s).Cut()
		}
		write := start(func() error { return w.puppet("p").Do(t.Context(), w.s(increment)) })
		time.Sleep(5 * time.Second)
		read := start(func() error { return w.puppet("q").Do(t.Context(), w.noting("ran")) })
		time.Sleep(15 * time.Second)
		w.wantEvents(t)
		w.Heal()
		check(t, <-write, <-read)
		wantEqual(t, "after the outage", w.inspect(t, "p"), snapshot{before.life, 1, before.silo})
	})
}

func TestClearAndRollbackLeaveWhatAFreshActivationWouldHave(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		var seen *granary.State[map[string]int]
		w.onConstruct = func(p *puppet) {
			seen = granary.NewState[map[string]int](p.Grain, "seen")
			seen.Value = map[string]int{"initial": 1}
		}
		check(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, _ *puppet) (err error) {
			for range 2 {
				seen.Value["added"]++
				err = errors.Join(err, seen.Write(ctx), seen.Clear(ctx))
			}
			defer func() { _ = w.note(fmt.Sprint(recover(), " ", seen.Value)) }()
			return errors.Join(err, seen.Update(ctx, func(m *map[string]int) error {
				clear(*m)
				panic("half-way")
			}))
		})))
		w.wantEvents(t, "half-way map[initial:1]")
	})
}

func TestReadOnlyMethodCannotWrite(t *testing.T) {
	everyWay(t, setUp{puppets: []granary.HostOption{granary.Reentrant()}}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		wantError(t, w.puppet("p").Read(t.Context(), w.s(increment)), granary.ErrUnknownOutcome, "Read is marked //granary:readonly")
		check(t, w.puppet("p").Read(t.Context(), w.s(func(_ context.Context, p *puppet) error {
			wantEqual(t, "the count", p.tally.Value.N, 1)
			return nil
		})))
	})
}
