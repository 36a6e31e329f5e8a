package acceptance

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/placement"
	"github.com/granary/granary/store/memory"
)

// remembering gives each puppet a memory, and returns a script that counts in it.
func (w *world) remembering() int {
	w.onConstruct = func(p *puppet) { p.memory = granary.NewMemory[int](p.Grain, "count") }
	return w.s(func(_ context.Context, p *puppet) error {
		p.memory.Value++
		return nil
	})
}

func (w *world) remembered(t *testing.T, key string) int {
	t.Helper()
	seen := make(chan int, 1)
	w.setting(t, key, func(p *puppet) { seen <- p.memory.Value })
	return <-seen
}

func (w *world) migrating(to granary.SiloID) int {
	return w.s(func(ctx context.Context, p *puppet) error { return p.Migrate(ctx, to) })
}

func TestMigrationTakesMemoryAndWaitingCallsAlong(t *testing.T) {
	for name, set := range map[string]setUp{
		"built-in": {},
		"on store": {puppets: []granary.HostOption{granary.Directory(directory.OnStore(memory.New()))}},
	} {
		t.Run(name, func(t *testing.T) {
			remote.run(t, set, func(t *testing.T, w *world) {
				count, ctx := w.remembering(), granary.PlaceOn(t.Context(), w.hosts[0].ID())
				w.onActivate = func(_ context.Context, p *puppet) error { return w.note(fmt.Sprint("carried: ", p.memory.Carried())) }
				w.onDeactivate = func(ctx context.Context, p *puppet, reason granary.Reason) error {
					p.memory.Value += 100
					return errors.Join(granary.Sleep(ctx, time.Second), w.note(reason.String()))
				}
				check(t, w.puppet("p").Do(ctx, count), w.puppet("p").Do(ctx, w.migrating(w.hosts[2].ID())))
				check(t, w.puppet("p").Tell(ctx, count), GetPuppet(w.hosts[0], "p").Do(ctx, count), w.puppet("p").Do(ctx, count))
				time.Sleep(time.Second)
				w.wantEvents(t, "carried: false", "migrating", "carried: true")
				wantEqual(t, "memory", w.remembered(t, "p"), 104)
				wantEqual(t, "home", w.inspect(t, "p").silo, w.hosts[2].ID())

				wantError(t, w.puppet("p").Do(ctx, w.migrating(w.caller.ID())), "no other silo")
				check(t, w.puppet("p").Do(ctx, w.migrating(granary.SiloID{})))
				time.Sleep(5 * time.Second)
				wantEqual(t, "grains, with no call to wake it", w.census()[0]+w.census()[1], 1)
				check(t, w.Audit())
			})
		})
	}
}

func TestGrainThatKeepsMigratingUnderLoadLosesNothing(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		w.Network().SetDelay(2 * time.Millisecond)
		count, move := w.remembering(), w.migrating(granary.SiloID{})
		var group errgroup.Group
		for _, from := range append(w.hosts, w.caller) {
			group.Go(func() (err error) {
				for i := 0; i < 200 && err == nil; i++ {
					if err = GetPuppet(from, "p").Do(t.Context(), count); err == nil && i%10 == 0 {
						err = GetPuppet(from, "p").Do(t.Context(), move)
					}
				}
				return err
			})
		}
		check(t, group.Wait())
		wantEqual(t, "memory", w.remembered(t, "p"), 800)
		wantEqual(t, "it moved often", w.inspect(t, "p").life > 40, true)
		check(t, w.Audit())
	})
}

func TestMemoryThatCannotBeDecodedIsLoggedAndStateServes(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		w.onConstruct = func(p *puppet) {
			if p.life == 1 {
				granary.NewMemory[string](p.Grain, "count").Value = "of another type"
			} else {
				p.memory = granary.NewMemory[int](p.Grain, "count")
			}
		}
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)), w.puppet("p").Do(t.Context(), w.migrating(granary.SiloID{})))
		wantEqual(t, "state", w.inspect(t, "p").n, 1)
		wantEqual(t, "memory", w.remembered(t, "p"), 0)
		wantEqual(t, "it is logged", strings.Contains(w.log(), "count cannot be decoded"), true)
	})
}

func TestMigrationToASilentSiloEndsAsADeactivation(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		count, ctx := w.remembering(), granary.PlaceOn(t.Context(), w.hosts[0].ID())
		check(t, w.puppet("p").Do(ctx, count), w.puppet("p").Do(ctx, w.s(increment)))
		w.Network().Partition(w.HostOf(w.hosts[0]), w.HostOf(w.hosts[1]))
		check(t, w.puppet("p").Do(ctx, w.migrating(w.hosts[1].ID())))
		time.Sleep(2 * time.Second)
		w.Heal() // the offer now arrives, late
		check(t, w.puppet("p").Do(ctx, w.s(increment)))
		time.Sleep(5 * time.Second)
		wantEqual(t, "state", w.inspect(t, "p").n, 2)
		wantEqual(t, "it is logged", strings.Contains(w.log(), "lost its memory"), true)
		check(t, w.Audit())
	})
}

func TestDrainAndStopCarryMemory(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		count := w.remembering()
		for i := range 60 {
			check(t, w.puppet(strconv.Itoa(i)).Do(t.Context(), count))
		}
		check(t, w.hosts[0].Drain(t.Context()))
		w.Stop(w.hosts[1])
		wantEqual(t, "grains", fmt.Sprint(w.census()), "[0 0 60]")
		for i := range 60 {
			check(t, GetPuppet(w.hosts[0], strconv.Itoa(i)).Do(t.Context(), count))
			wantEqual(t, "memory", w.remembered(t, strconv.Itoa(i)), 2)
		}
		wantEqual(t, "new grains", fmt.Sprint(w.populate(t, w.hosts[0], "new", 20)), "[0 0 80]")
	})
}

func TestNewSiloTakesItsShareOfBusyGrainsAtAPace(t *testing.T) {
	const grains = 240
	remote.run(t, setUp{puppets: []granary.HostOption{granary.Rebalance()}}, func(t *testing.T, w *world) {
		count := w.remembering()
		var moves atomic.Int32
		w.onDeactivate = func(context.Context, *puppet, granary.Reason) error { moves.Add(1); return nil }
		rounds := 0
		keepBusy := func(d time.Duration) {
			for began := time.Now(); time.Since(began) < d; time.Sleep(2 * time.Second) {
				for i := range grains {
					check(t, w.puppet(strconv.Itoa(i)).Do(t.Context(), count))
				}
				rounds++
			}
		}
		keepBusy(30 * time.Second)
		w.hosts = append(w.hosts, w.Add())
		keepBusy(time.Minute)
		wantSpread(t, w.census(), grains/4*8/10)
		settled := moves.Load()
		keepBusy(30 * time.Second)
		if moves.Load() > settled+5 || settled > grains {
			t.Fatalf("%d moves to settle, then %d more", settled, moves.Load()-settled)
		}
		for i := range grains {
			wantEqual(t, "memory", w.remembered(t, strconv.Itoa(i)), rounds)
		}
		check(t, w.Audit())
	})
}

func TestRebalancingHonoursLabels(t *testing.T) {
	tier := "fast"
	remote.run(t, setUp{
		puppets:   []granary.HostOption{granary.Rebalance(), granary.Placement(placement.PreferLabel("tier", "fast", placement.Random))},
		configure: func(c *granary.Config) { c.Labels = map[string]string{"tier": tier} },
	}, func(t *testing.T, w *world) {
		tier = "slow"
		slow := w.Add()
		for range 10 {
			w.populate(t, w.caller, "", 60)
			time.Sleep(3 * time.Second)
		}
		wantEqual(t, "grains on the slow silo", slow.Stats().Activations, 0)
	})
}

func TestLastWordsBeforeAMigration(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		ctx := granary.PlaceOn(t.Context(), w.hosts[0].ID())
		check(t, w.puppet("p").Do(ctx, w.remembering()))
		wantError(t, w.puppet("p").Do(ctx, w.s(func(ctx context.Context, p *puppet) error {
			p.Deactivate()
			return errors.Join(p.Migrate(ctx, w.hosts[1].ID()), p.Migrate(ctx, p.Silo()))
		})), "already on its way")
		wantEqual(t, "memory", w.remembered(t, "p"), 1)
		wantEqual(t, "home", w.inspect(t, "p").silo, w.hosts[1].ID())
	})
}

// A gatedDirectory holds up the swap that would give one silo an entry.
type gatedDirectory struct {
	directory.Directory
	heir atomic.Value
}

func (d *gatedDirectory) Swap(ctx context.Context, cluster string, grain directory.GrainID, old, next directory.Entry) (bool, error) {
	if d.heir.CompareAndSwap(next.Silo, "nobody") {
		time.Sleep(4 * time.Second)
	}
	return d.Directory.Swap(ctx, cluster, grain, old, next)
}

func TestMemoryThatArrivesAfterAnotherActivationIsNotUsed(t *testing.T) {
	d := &gatedDirectory{Directory: directory.OnStore(memory.New())}
	d.heir.Store("nobody")
	remote.run(t, setUp{puppets: []granary.HostOption{granary.Directory(d)}}, func(t *testing.T, w *world) {
		count, source, heir := w.remembering(), w.hosts[0], w.hosts[1]
		d.heir.Store(heir.ID().String())
		ctx, p := granary.PlaceOn(t.Context(), source.ID()), GetPuppet(source, "p")
		check(t, p.Do(ctx, count), p.Do(ctx, w.migrating(heir.ID())))
		// The source gives up on the heir, and another activation comes and goes.
		check(t, p.Do(ctx, w.s(func(_ context.Context, p *puppet) error {
			p.Deactivate()
			return w.note(fmt.Sprint("on the source: ", p.Silo() == source.ID()))
		})))
		time.Sleep(5 * time.Second)
		w.wantEvents(t, "on the source: true")
		wantEqual(t, "activations on the heir", heir.Stats().Activations, 1)
		wantEqual(t, "memory", w.remembered(t, "p"), 0)
	})
}
