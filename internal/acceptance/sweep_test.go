package acceptance

import (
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
		left, next, err := entries.List(t.Context(), "default", "Puppet", "")
		if check(t, err, w.Audit()); len(left) != 2 || left["old"].Token == 0 || left["young"].Token == 0 || next != "" {
			t.Fatalf("%d entries are left, with old at %v and young at %v; want those two alone", len(left), left["old"], left["young"])
		}
	})
}
