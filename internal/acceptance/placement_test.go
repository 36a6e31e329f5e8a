package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/placement"
	"github.com/granary/granary/store/memory"
)

func placed(strategy placement.Strategy) setUp {
	return setUp{puppets: []granary.HostOption{granary.Placement(strategy)}}
}

// populate activates n puppets from one silo, and returns how many each host has.
func (w *world) populate(t *testing.T, from *granary.Silo, prefix string, n int) []int {
	t.Helper()
	for i := range n {
		check(t, GetPuppet(from, prefix+strconv.Itoa(i)).Do(t.Context(), nothing))
	}
	check(t, w.Audit())
	return w.census()
}

func (w *world) census() (counts []int) {
	for _, s := range w.hosts {
		counts = append(counts, s.Stats().Activations)
	}
	return counts
}

func wantSpread(t *testing.T, counts []int, least int) {
	t.Helper()
	if slices.Min(counts) < least {
		t.Fatalf("grains on each silo: %v, want at least %d", counts, least)
	}
}

func TestStrategiesThatSpread(t *testing.T) {
	for name, set := range map[string]setUp{
		"default": {}, "random": placed(placement.Random), "hash": placed(placement.Hash), "prefer local": placed(placement.PreferLocal),
		"fewest": placed(placement.FewestActivations), "least loaded": placed(placement.LeastLoaded),
	} {
		t.Run(name, func(t *testing.T) {
			// The caller lacks the type, and at first nobody has any figures.
			remote.run(t, set, func(t *testing.T, w *world) { wantSpread(t, w.populate(t, w.caller, "", 600), 50) })
		})
	}
}

func TestPreferLocal(t *testing.T) {
	remote.run(t, placed(placement.PreferLocal), func(t *testing.T, w *world) {
		wantEqual(t, "grains", fmt.Sprint(w.populate(t, w.hosts[1], "", 30)), "[0 30 0]")
		wantEqual(t, "after calls from another silo", fmt.Sprint(w.populate(t, w.hosts[2], "", 30)), "[0 30 0]")

		// Grains that hint at their own stopping silo go to a survivor.
		stopping := w.hosts[1].ID()
		w.onDeactivate = func(ctx context.Context, p *puppet, _ granary.Reason) error {
			if p.Silo() != stopping {
				return nil
			}
			return p.other("heir of "+p.key).Do(granary.PlaceOn(ctx, stopping), nothing)
		}
		w.Stop(w.hosts[1])
		counts := w.census()
		wantEqual(t, "heirs", counts[0]+counts[2], 30)
	})
}

func TestHashPlacesAGrainAlikeEveryTime(t *testing.T) {
	remote.run(t, placed(placement.Hash), func(t *testing.T, w *world) {
		for i := range 20 {
			key := strconv.Itoa(i)
			first := w.inspect(t, key).silo
			for _, from := range w.hosts {
				w.deactivate(t, key)
				time.Sleep(time.Second)
				check(t, GetPuppet(from, key).Tell(t.Context(), nothing))
				wantEqual(t, "silo", w.inspect(t, key).silo, first)
			}
		}
	})
}

func TestFewestActivationsFillsTheEmptierSilos(t *testing.T) {
	remote.run(t, placed(placement.FewestActivations), func(t *testing.T, w *world) {
		for i := range 100 {
			check(t, w.puppet(fmt.Sprint("early", i)).Do(granary.PlaceOn(t.Context(), w.hosts[0].ID()), nothing))
		}
		counts := w.populate(t, w.hosts[0], "", 150)
		wantEqual(t, "grains on the full silo", counts[0], 100)
		wantSpread(t, counts, 65)
	})
}

func TestLabels(t *testing.T) {
	zones := func(set setUp) setUp {
		next := 0
		set.configure = func(c *granary.Config) {
			c.Labels = map[string]string{"zone": []string{"a", "b", "b", "a"}[next]}
			next++
		}
		return set
	}
	remote.run(t, zones(setUp{puppets: []granary.HostOption{granary.RequireLabels(map[string]string{"zone": "b"})}}), func(t *testing.T, w *world) {
		check(t, w.puppet("hinted").Do(granary.PlaceOn(t.Context(), w.hosts[0].ID()), nothing))
		counts := w.populate(t, w.hosts[0], "", 200)
		wantEqual(t, "grains in zone a", counts[0], 0)
		wantSpread(t, counts[1:], 20)
	})
	remote.run(t, zones(placed(placement.Near("zone", placement.Random))), func(t *testing.T, w *world) {
		wantEqual(t, "from zone a", fmt.Sprint(w.populate(t, w.hosts[0], "a", 50)), "[50 0 0]")
		counts := w.populate(t, w.hosts[1], "b", 100)
		wantEqual(t, "grains in zone a", counts[0], 50)
		wantSpread(t, counts, 20)
	})
}

func TestFaultyStrategyFailsOnlyItsCall(t *testing.T) {
	remote.run(t, placed(func(grain granary.GrainID, candidates []placement.Silo) placement.Silo {
		switch grain.Key {
		case "panic":
			panic("no idea")
		case "nowhere":
			return placement.Silo{}
		}
		return candidates[len(candidates)-1]
	}), func(t *testing.T, w *world) {
		for _, call := range []func(PuppetRef, context.Context, int) error{PuppetRef.Do, PuppetRef.Tell} {
			wantError(t, call(w.puppet("panic"), t.Context(), nothing), granary.ErrNotRun, granary.ErrPanic, "no idea")
			wantError(t, call(w.puppet("nowhere"), t.Context(), nothing), granary.ErrNotRun, "not a candidate")
		}
		wantEqual(t, "grains", fmt.Sprint(w.populate(t, w.caller, "", 10)), "[0 0 10]")
	})
}

func TestDirectoryOnAStore(t *testing.T) {
	set := setUp{puppets: []granary.HostOption{granary.Directory(directory.OnStore(memory.New()))}}
	remote.run(t, set, func(t *testing.T, w *world) {
		var activations atomic.Int32
		w.onActivate = func(context.Context, *puppet) error { activations.Add(1); return nil }
		var group errgroup.Group
		for i := range 90 {
			from := w.hosts[i%3]
			group.Go(func() error {
				return GetPuppet(from, strconv.Itoa(i/9)).Do(granary.PlaceOn(t.Context(), from.ID()), w.s(increment))
			})
		}
		check(t, group.Wait(), w.Audit())
		wantEqual(t, "activations", activations.Load(), 10)
		w.Kill(w.hostOf(t, "0"))
		time.Sleep(time.Second)
		for i := range 10 {
			wantEqual(t, "calls", w.inspect(t, strconv.Itoa(i)).n, 9)
		}
		check(t, w.Audit())
	})
}

func TestSilosThatWouldNotSeeEachOthersActivationsCannotMix(t *testing.T) {
	db := memory.New()
	first := startReal(t, granary.Config{Store: db, Grains: []granary.GrainType{HostShelf(newShelf)}})
	for want, option := range map[string]granary.HostOption{
		"a directory of its own (": granary.Directory(directory.OnStore(db)),
		"stateless workers here":   granary.StatelessWorker(0),
	} {
		_, err := granary.Start(t.Context(), granary.Config{Store: db, Grains: []granary.GrainType{HostShelf(newShelf, option)}})
		wantError(t, err, want, "the built-in directory on silo "+first.ID().String())
	}
	_, err := GetShelf(first, "s").Sum(t.Context())
	check(t, err)
}

func TestTwoDirectoriesOfOneTypeCannotMix(t *testing.T) {
	db := memory.New()
	config := func(entries *memory.Store) granary.Config {
		return granary.Config{Store: db, Grains: []granary.GrainType{HostShelf(newShelf, granary.Directory(directory.OnStore(entries)))}}
	}
	startReal(t, config(db))
	startReal(t, config(db))
	_, err := granary.Start(t.Context(), config(memory.New()))
	wantError(t, err, "first stop every silo that hosts it")
}

func TestWhereAGrainOnceWasDoesNotDecideWhereItGoesNext(t *testing.T) {
	remote.run(t, placed(placement.PreferLocal), func(t *testing.T, w *world) {
		w.caller = w.hosts[0]
		for _, want := range []*granary.Silo{w.hosts[1], w.hosts[2], nil, w.hosts[1], nil} {
			ctx, home := t.Context(), w.caller
			if want != nil {
				ctx, home = granary.PlaceOn(ctx, want.ID()), want
			}
			check(t, w.puppet("p").Do(ctx, nothing))
			wantEqual(t, "home", w.inspect(t, "p").silo, home.ID())
			w.deactivate(t, "p")
			time.Sleep(time.Second)
		}
	})
}

// A slowDirectory takes a while to remove an entry.
type slowDirectory struct{ directory.Directory }

func (d slowDirectory) Swap(ctx context.Context, cluster string, grain directory.GrainID, old, next directory.Entry) (bool, error) {
	if next == (directory.Entry{}) {
		time.Sleep(1500 * time.Millisecond)
	}
	return d.Directory.Swap(ctx, cluster, grain, old, next)
}

func TestOneWayCallWaitsForAStoppingSilosEntryToGo(t *testing.T) {
	set := setUp{puppets: []granary.HostOption{granary.Directory(slowDirectory{directory.OnStore(memory.New())})}}
	remote.run(t, set, func(t *testing.T, w *world) {
		host := w.hostOf(t, "p")
		stopped := start(func() error { return host.Stop(t.Context()) })
		time.Sleep(100 * time.Millisecond)
		check(t, w.puppet("p").Tell(t.Context(), w.noting("told")), <-stopped)
		time.Sleep(time.Second)
		w.wantEvents(t, "told")
	})
}
