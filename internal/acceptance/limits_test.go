package acceptance

import (
	"testing"
	"time"

	"github.com/granary/granary"
)

func TestWaitingBytesOfASiloAreBounded(t *testing.T) {
	everyWay(t, setUp{configure: func(c *granary.Config) { c.Limits.SiloBytes = 2500 }}, func(t *testing.T, w *world) {
		ctx, load := granary.PlaceOn(t.Context(), w.hosts[0].ID()), make([]byte, 1000)
		var accepted []<-chan error
		for _, key := range []string{"a", "b", "c"} {
			accepted = append(accepted, start(func() error { return w.puppet(key).Do(ctx, w.blocking(time.Second)) }))
		}
		for _, key := range []string{"a", "b"} {
			accepted = append(accepted, start(func() error { return w.puppet(key).Carry(ctx, nothing, load) }))
		}
		wantError(t, w.puppet("c").Carry(ctx, nothing, load), granary.ErrNotRun, granary.ErrOverloaded, "2500 (Limits.SiloBytes)")
		for _, call := range accepted {
			check(t, <-call)
		}
		check(t, w.puppet("c").Carry(ctx, nothing, load))
	})
}

// These calls have not yet come to their grain, whose own limits therefore miss them.
func TestCallsThatWaitForAPredicateAreBounded(t *testing.T) {
	slow := granary.MayInterleave(func(granary.Call) bool {
		time.Sleep(time.Second)
		return false
	})
	for setting, limits := range map[string]granary.Limits{"Limits.SiloCalls": {SiloCalls: 2}, "Limits.SiloBytes": {SiloBytes: 2500}} {
		set := setUp{puppets: []granary.HostOption{slow}, configure: func(c *granary.Config) { c.Limits = limits }}
		encoded.run(t, set, func(t *testing.T, w *world) {
			call := func() error { return w.puppet("p").Carry(t.Context(), nothing, make([]byte, 1000)) }
			first, second := start(call), start(call)
			wantError(t, call(), granary.ErrNotRun, granary.ErrOverloaded, setting)
			check(t, <-first, <-second, call())
		})
	}
}

func TestOpenRequestsOfAReentrantGrainAreBounded(t *testing.T) {
	set := setUp{puppets: []granary.HostOption{granary.Reentrant()}, configure: func(c *granary.Config) { c.Limits.GrainCalls = 2 }}
	everyWay(t, set, func(t *testing.T, w *world) {
		call := func() error { return w.puppet("p").Do(t.Context(), w.sleeping("call", time.Second)) }
		accepted := []<-chan error{start(call), start(call), start(call), start(call)}
		w.wantEvents(t, "call begins", "call begins")
		wantError(t, call(), granary.ErrNotRun, granary.ErrOverloaded, "2 (Limits.GrainCalls)")
		for _, call := range accepted {
			check(t, <-call)
		}
	})
}
