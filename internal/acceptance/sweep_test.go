package acceptance

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/store/memory"
)

func TestEntriesOfADeadSiloAreSwept(t *testing.T) {
	entries := directory.OnStore(memory.New())
	remote.run(t, setUp{puppets: []granary.HostOption{granary.Directory(entries)}}, func(t *testing.T, w *world) {
		place := func(key string, on *granary.Silo) {
			check(t, GetPuppet(on, key).Do(granary.PlaceOn(t.Context(), on.ID()), w.s(increment)))
		}
		for i := range 600 { // more than a page
			place(strconv.Itoa(i), w.hosts[0])
		}
		place("old", w.hosts[1])
		w.Kill(w.hosts[0])
		time.Sleep(90 * time.Second)
		place("young", w.Add()) // alive, though missing from the view of a minute before the sweep
		time.Sleep(40 * time.Second)
		left, next, err := entries.List(t.Context(), "default", "")
		delete(left, granary.GrainID{Type: "[identity]"})
		old, young := left[w.puppet("old").ID()], left[w.puppet("young").ID()]
		if check(t, err, w.Audit()); len(left) != 2 || old.Token == 0 || young.Token == 0 || next != "" {
			t.Fatalf("%d entries are left, with old at %v and young at %v; want those two alone", len(left), old, young)
		}
	})
}

// A swap that timed out can land after its silo has looked for it, and drained.
func TestDrainedSiloRemovesAnEntryThatLandedLate(t *testing.T) {
	entries := directory.OnStore(memory.New())
	remote.run(t, setUp{puppets: []granary.HostOption{granary.Directory(entries)}}, func(t *testing.T, w *world) {
		ctx, p := t.Context(), w.puppet("p")
		var late directory.Entry
		check(t, p.Do(granary.PlaceOn(ctx, w.hosts[0].ID()), w.s(func(ctx context.Context, p *puppet) (err error) {
			p.Deactivate()
			late, err = entries.Get(ctx, "default", p.ID())
			return err
		})))
		check(t, w.hosts[0].Drain(ctx))
		time.Sleep(time.Second)
		landed, err := entries.Swap(ctx, "default", p.ID(), directory.Entry{}, late)
		check(t, err)
		wantEqual(t, "the entry landed", landed, true)
		check(t, p.Do(ctx, nothing), w.Audit())
	})
}
