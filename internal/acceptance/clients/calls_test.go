package clients

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/simcluster"
)

func TestFirstCallGoesStraightToItsSilo(t *testing.T) {
	run(t, simcluster.Config{Silos: 4}, func(t *testing.T, w *world) {
		for i := range 40 {
			key := strconv.Itoa(i)
			want(t, must(GetTally(w.Silo(0), key).Where(t.Context())), must(GetTally(w.client, key).Where(t.Context())))
		}
		// A redirection would send the arguments again.
		const bytes = 10_000
		sends := func(key string) int {
			before := w.HostOf(w.client).Sent()
			must(GetTally(w.client, key).Relay(granary.WithMetadata(t.Context(), "load", string(make([]byte, bytes))), nil))
			return (w.HostOf(w.client).Sent() - before) / bytes
		}
		for i := 40; i < 60; i++ {
			key, placed := strconv.Itoa(i), "placed"+strconv.Itoa(i)
			must(GetTally(w.Silo(0), key).Where(t.Context()))
			want(t, sends(key), 1)
			must(GetTally(w.Silo(0), placed).Where(granary.PlaceOn(t.Context(), w.Silo(0).ID())))
			sends(placed)
			want(t, sends(placed), 1)
		}
		ok(t, w.Audit())
	})
}

func TestRefsErrorsAndFilters(t *testing.T) {
	var filtered atomic.Int64
	config := simcluster.Config{Silos: 2, Configure: func(c *granary.Config) {
		c.Outgoing = []granary.Filter{func(ctx context.Context, _ granary.Call, next func(context.Context) error) error {
			filtered.Add(1)
			return next(granary.WithMetadata(ctx, "user", "ada"))
		}}
	}}
	run(t, config, func(t *testing.T, w *world) {
		a := w.on(t, w.Silo(0), "a")
		want(t, must(a.Relay(t.Context(), nil)), "ada")
		want(t, filtered.Load(), 2)
		fails(t, a.Refuse(t.Context()), ErrRefused)

		b := must(a.Other(t.Context(), "b"))
		w.Stop(w.Silo(0))
		want(t, must(b.Add(t.Context(), 2)), 2)
		ok(t, w.client.Close())
		fails(t, errOf(b.Add(t.Context(), 1)), granary.ErrNotRun, granary.ErrStopped, "the client is closed")
	})
}

func TestCollectionsAndQueries(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		ctx, names := t.Context(), collections.NewDirectory[string](w.client, "tallies")
		for i, key := range []string{"a", "b", "c"} {
			must(GetTally(w.client, key).Add(ctx, i+1))
			must(names.Add(ctx, key))
		}
		states := must(collections.GetAll(ctx, names, GetTally, "", 10)).Content
		if slices.Sort(states); !slices.Equal(states, []int{1, 2, 3}) {
			t.Fatalf("GetAll gave %v", states)
		}
		notes := collections.NewCollection[TallyRef](w.client, "refs")
		want(t, must(must(notes.Get(ctx, must(notes.Add(ctx, GetTally(w.client, "c"))))).GetState(ctx)), 3)
		seen := collections.NewBloomFilter[string](w.client, "seen")
		ok(t, seen.Add(ctx, "a"))
		want(t, must(seen.MayContain(ctx, "a")), true)

		found := must(byTotal.Equal(ctx, w.client, 2, "", 10)).Content
		want(t, len(found), 1)
		want(t, must(found[0].Add(ctx, 5)), 7)

		// Queries read the store, and need no silo.
		w.Stop(w.Silo(0))
		w.Stop(w.Silo(1))
		want(t, len(must(byTotal.Range(ctx, w.client, 3, 8, "", 10)).Content), 2)
		want(t, len(must(granary.List[TallyRef](ctx, w.client, "", 10)).Content), 3)
		ok(t, w.client.Close())
		fails(t, errOf(granary.List[TallyRef](ctx, w.client, "", 10)), granary.ErrNotRun, "the client is closed")
	})
}

func TestWorkersAreSpread(t *testing.T) {
	run(t, simcluster.Config{Silos: 3}, func(t *testing.T, w *world) {
		worker, silos := GetWorker(w.client, "w"), map[granary.SiloID]bool{}
		for range 100 {
			silos[must(worker.Where(t.Context()))] = true
		}
		want(t, len(silos), 3)
		added := w.Add()
		want(t, must(worker.Where(granary.PlaceOn(t.Context(), added.ID()))), added.ID())
	})
}

func TestRepliesBringNewViews(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		a, cluster := w.on(t, w.Silo(0), "a"), must(router.ClusterOf(w.client))
		time.Sleep(10 * time.Millisecond) // so that no poll is due
		w.Add()
		synctest.Wait()
		want(t, len(cluster.View().Members), 1)
		must(a.Where(t.Context()))
		synctest.Wait()
		want(t, len(cluster.View().Members), 2)
	})
}

func TestClusterLooksTheSameFromBoth(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		const membership, ping = router.FirstFreeService, 1
		for _, caller := range []granary.Caller{w.client, w.Silo(0)} {
			cluster := must(router.ClusterOf(caller))
			want(t, cluster.Name, "default")
			want(t, cluster.Store.Data(), w.StoreOf(caller).Data())
			members := must(cluster.Refresh(t.Context())).Members
			want(t, len(members), 2)
			for _, m := range members {
				must(cluster.Ask(t.Context(), m.ID, membership, []byte{ping}))
			}
		}
		fails(t, errOf(router.ClusterOf((*granary.Client)(nil))), "connected client")
	})
}

func TestCancellationReachesTheGrain(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		fails(t, GetTally(w.client, "a").Hang(ctx, time.Hour), granary.ErrUnknownOutcome, context.Canceled)
		synctest.Wait()
		want(t, w.cancelled.Load(), 1)
		fails(t, GetTally(w.client, "a").Hang(t.Context(), time.Hour), granary.ErrUnknownOutcome, context.DeadlineExceeded)
	})
}

func TestGrainCallsThroughAClient(t *testing.T) {
	config := simcluster.Config{Silos: 2, Configure: func(c *granary.Config) { c.Limits.Depth = 4 }}
	run(t, config, func(t *testing.T, w *world) {
		a, ctx := GetTally(w.Silo(0), "a"), granary.WithMetadata(t.Context(), "user", "ada")
		want(t, must(a.Relay(ctx, []string{"b", "c"})), "ada")
		fails(t, errOf(a.Relay(ctx, []string{"b", "a"})), granary.ErrDeadlock)
		fails(t, errOf(a.Relay(ctx, []string{"b", "c", "d", "e", "f", "g"})), granary.ErrOverloaded, "Depth")
	})
}

func TestOneWayCallsFollowAGrain(t *testing.T) {
	run(t, simcluster.Config{Silos: 3}, func(t *testing.T, w *world) {
		a := w.on(t, w.Silo(0), "a")
		for i := range 6 {
			ok(t, a.Post(t.Context(), 1))
			ok(t, GetTally(w.Silo(0), "a").Move(t.Context(), w.Silo((i+1)%3).ID()))
			time.Sleep(time.Second)
		}
		want(t, must(a.GetState(t.Context())), 6)
	})
}

func TestCloseLetsSentCallsFinish(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		slow := async(func() error { return GetTally(w.client, "slow").Hang(t.Context(), 3*time.Second) })
		a := GetTally(w.client, "a")
		ok(t, a.Post(t.Context(), 0))
		synctest.Wait()
		w.Network().SetDelay(50 * time.Millisecond)
		for range 1000 {
			ok(t, a.Post(t.Context(), 1))
		}
		ok(t, w.client.Close())
		w.HostOf(w.client).Kill() // as the process exits
		ok(t, <-slow)
		fails(t, a.Post(t.Context(), 1), granary.ErrNotRun, granary.ErrStopped)
		ok(t, w.client.Close())
		want(t, must(GetTally(w.Silo(0), "a").GetState(t.Context())), 1000)
	})
}

func TestCloseGivesUp(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		hung := async(func() error { return GetTally(w.client, "a").Hang(t.Context(), time.Hour) })
		synctest.Wait()
		fails(t, w.client.Close(), "after 5s")
		fails(t, <-hung, granary.ErrUnknownOutcome, granary.ErrStopped, "the client is closed")

		w.Stop(w.Silo(0))
		second := w.Connect()
		waiting := async(func() error { return errOf(GetTally(second, "a").Add(t.Context(), 1)) })
		time.Sleep(time.Second)
		ok(t, second.Close())
		select {
		case err := <-waiting:
			fails(t, err, granary.ErrNotRun, granary.ErrStopped, "the client is closed")
		case <-time.After(time.Second):
			t.Fatal("a call goes on waiting for a silo after Close")
		}
	})
}
