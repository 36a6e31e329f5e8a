package placement

import (
	"strconv"
	"testing"

	"github.com/granary/granary/internal/ident"
)

func silo(name string, load Load) Silo {
	return Silo{ID: ident.NewSiloID(name, 1), Load: func() Load { return load }}
}

func TestLeastLoaded(t *testing.T) {
	for name, c := range map[string]struct{ better, worse Load }{
		"CPU before count":       {Load{Activations: 900, CPU: 0.2}, Load{CPU: 2}},
		"memory before count":    {Load{Activations: 900, Memory: 0.1}, Load{Memory: 0.9}},
		"count when about alike": {Load{Activations: 10, CPU: 40}, Load{Activations: 11, CPU: 30}},
		"waiting calls count":    {Load{Activations: 10}, Load{Activations: 5, WaitingCalls: 100}},
	} {
		better := silo("better", c.better)
		for range 20 {
			if got := LeastLoaded(ident.GrainID{}, []Silo{silo("worse", c.worse), better}); got.ID != better.ID {
				t.Fatalf("%s: chose %v", name, got.ID)
			}
		}
	}
}

func TestHashMovesOnlyTheNewSilosShare(t *testing.T) {
	var silos []Silo
	for i := range 10 {
		silos = append(silos, silo(strconv.Itoa(i), Load{}))
	}
	moved := 0
	for i := range 10_000 {
		grain := ident.GrainID{Type: "T", Key: strconv.Itoa(i)}
		if before, after := Hash(grain, silos[:9]), Hash(grain, silos); after.ID != before.ID {
			if moved++; after.ID != silos[9].ID {
				t.Fatalf("%v moved between old silos", grain)
			}
		}
	}
	if moved < 900 || moved > 1100 {
		t.Fatalf("%d of 10,000 grains moved to the tenth silo", moved)
	}
}
