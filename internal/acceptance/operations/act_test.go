package operations

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/sim"
)

func TestDeactivateWaitsForOpenRequests(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx, ref := t.Context(), w.on(1, "a")
		working := start(func() error { return ref.Work(ctx, 3*time.Second) })
		time.Sleep(time.Second)
		want(t, "silos", fmt.Sprint(must(w.api.Deactivate(ctx, tillID("a"), false)).Silos), fmt.Sprint([]granary.SiloID{w.Silo(1).ID()}))
		want(t, "activations", w.Silo(1).Stats().Activations, 0)
		check(t, <-working)
		want(t, "silos the second time", len(must(w.api.Deactivate(ctx, tillID("a"), false)).Silos), 0)
	})
}

func TestForceFreesTheQueueOfAStuckGrain(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx, ref := t.Context(), w.on(1, "a")
		must(ref.Add(ctx, 5))
		start(func() error { return ref.Jam(ctx) })
		time.Sleep(time.Second)
		queued := start(func() error { _, err := ref.Add(ctx, 1); return err })
		_, err := w.api.Deactivate(ctx, tillID("a"), false)
		wantError(t, err, ops.ErrPending, "Jam has been open for 6s")
		want(t, "phase", must(w.api.Locate(ctx, tillID("a"), false)).Hosts[0].Phase, "deactivating")
		must(w.api.Deactivate(ctx, tillID("a"), true))
		check(t, <-queued, w.Audit())
		want(t, "total", must(ref.Total(ctx)), 6)
	})
}

func TestMigrate(t *testing.T) {
	run(t, 3, func(t *testing.T, w *world) {
		ctx, ref, id := t.Context(), w.on(0, "a"), tillID("a")
		must(ref.Add(ctx, 5))
		want(t, "to an address", must(w.api.Migrate(ctx, id, "silo2:4100")), ops.Migration{From: w.Silo(0).ID(), To: w.Silo(2).ID()})
		want(t, "to where it is", must(w.api.Migrate(ctx, id, w.Silo(2).ID().String())), ops.Migration{From: w.Silo(2).ID(), To: w.Silo(2).ID()})
		must(w.api.Drain(ctx, "silo0:4100"))
		_, err := w.api.Migrate(ctx, id, "silo0:4100")
		wantError(t, err, ops.ErrInvalid, "is draining")
		want(t, "to any other", must(w.api.Migrate(ctx, id, "")).To, w.Silo(1).ID())
		want(t, "total", must(ref.Total(ctx)), 5)

		_, err = w.api.Migrate(ctx, id, w.Add(clerks()).ID().String())
		wantError(t, err, ops.ErrInvalid, "does not host Till")
		_, err = w.api.Migrate(ctx, tillID("asleep"), "")
		wantError(t, err, ops.ErrNotFound, "is not active")
		check(t, GetClerk(w.Silo(1), 1).Greet(ctx))
		_, err = w.api.Migrate(ctx, granary.GrainID{Type: "Clerk", Key: "1"}, "")
		wantError(t, err, nil, "a stateless worker does not migrate")
		check(t, w.Audit())
	})
}

func TestDrainOutlivesItsAsker(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ref := w.on(0, "slow")
		working := start(func() error { return ref.Work(t.Context(), 10*time.Second) })
		time.Sleep(time.Second)
		w.StoreOf(w.Silo(0)).Pause(2 * time.Second) // so the asker leaves before the drain is even announced
		// A grain that is still loading by then can be sent away only afterwards.
		loading := start(func() error { return GetTill(w.Silo(0), "late").Peek(granary.PlaceOn(t.Context(), w.Silo(0).ID())) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.api.Drain(ctx, "silo0:4100")
		wantError(t, err, context.DeadlineExceeded, "has not drained")
		check(t, <-working, <-loading)
		time.Sleep(time.Second)
		status := must(w.api.Status(t.Context()))
		s := statusOf(t, status, w.Silo(0))
		want(t, "the drained silo", fmt.Sprint(s.Draining, s.Ready, s.Activations, s.Share), "true false 0 0")
		want(t, "what only the other hosts", fmt.Sprint(statusOf(t, status, w.Silo(1)).SoleHostOf), "[Clerk Till]")
	})
}

func TestDeleteWithAndWithoutAHost(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		ctx := t.Context()
		for _, key := range []string{"a", "b", "kept"} {
			must(GetTill(w.client, key).Add(ctx, 5))
		}
		want(t, "found through its silo", must(w.api.Delete(ctx, tillID("a"))).Found, true)
		want(t, "total", must(GetTill(w.client, "a").Total(ctx)), 0)
		w.Stop(w.Silo(0))
		want(t, "found in the store", must(w.api.Delete(ctx, tillID("b"))).Found, true)
		want(t, "found again", must(w.api.Delete(ctx, tillID("b"))).Found, false)
		s := w.Add()
		want(t, "totals", [2]int64{must(GetTill(s, "b").Total(ctx)), must(GetTill(s, "kept").Total(ctx))}, [2]int64{0, 5})
		_, err := w.api.Delete(ctx, granary.GrainID{Type: "granary/health", Key: "a"})
		wantError(t, err, nil, "granary/health")
	})
}

func TestDeleteReachesASiloThatStartsMeanwhile(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		ctx := t.Context()
		must(GetTill(w.client, "a").Add(ctx, 5))
		w.Stop(w.Silo(0))
		w.StoreOf(w.client).ScriptData(sim.StoreFault{Delay: 5 * time.Second})
		deleted := start(func() error { _, err := w.api.Delete(ctx, tillID("a")); return err })
		time.Sleep(time.Second)
		ref := GetTill(w.Add(), "a")
		want(t, "the total while the commit is on its way", must(ref.Total(ctx)), 5)
		check(t, <-deleted)
		want(t, "the total afterwards", must(ref.Total(ctx)), 0)
	})
}
