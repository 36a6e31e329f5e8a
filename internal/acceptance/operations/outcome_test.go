package operations

import (
	"context"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/sim"
)

func TestDeleteAfterEverySiloHasCrashed(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx := t.Context()
		for _, key := range []string{"poison", "kept"} {
			must(GetTill(w.client, key).Add(ctx, 5))
		}
		for _, s := range []*granary.Silo{w.Silo(0), w.Silo(1)} {
			w.Kill(s)
		}
		want(t, "found", must(w.api.Delete(ctx, tillID("poison"))).Found, true)
		s := w.Add()
		want(t, "totals", [2]int64{must(GetTill(s, "poison").Total(ctx)), must(GetTill(s, "kept").Total(ctx))}, [2]int64{0, 5})
	})
}

func TestDeleteEvictsNoSiloThatWasOnlySilent(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		ctx, s := t.Context(), w.Silo(0)
		id := s.ID()
		must(GetTill(s, "a").Add(ctx, 5))
		w.Isolate(s)
		deleted := start(func() error { _, err := w.api.Delete(ctx, tillID("a")); return err })
		time.Sleep(8 * time.Second)
		w.Heal()
		check(t, <-deleted)
		want(t, "the total", must(GetTill(s, "a").Total(ctx)), 0)
		want(t, "the silo", s.ID(), id)
	})
}

func TestADeletionThatTimesOutInItsCommitMayHaveRun(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		must(GetTill(w.client, "a").Add(t.Context(), 5))
		w.Stop(w.Silo(0))
		w.StoreOf(w.client).ScriptData(sim.StoreFault{Delay: 5 * time.Second})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.api.Delete(ctx, tillID("a"))
		wantError(t, err, granary.ErrUnknownOutcome, "Till/a")
	})
}

// The silo has been told, so the timeout must not say that nothing was done.
func TestADeactivationThatTimesOutMayStillHappen(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ref := w.on(1, "a")
		start(func() error { return ref.Jam(t.Context()) })
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.api.Deactivate(ctx, tillID("a"), false)
		wantError(t, err, granary.ErrUnknownOutcome, "may have been told")
		want(t, "phase", must(w.api.Locate(t.Context(), tillID("a"), false)).Hosts[0].Phase, "deactivating")
		must(w.api.Deactivate(t.Context(), tillID("a"), true))
	})
}
