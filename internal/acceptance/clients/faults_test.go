package clients

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
)

func TestEverySiloRestartsElsewhere(t *testing.T) {
	for name, end := range map[string]func(*world, *granary.Silo){
		"stopped": (*world).Stop,
		"killed":  func(w *world, s *granary.Silo) { w.Kill(s) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
				a := GetTally(w.client, "a")
				must(a.Add(t.Context(), 1))
				end(w, w.Silo(0))
				end(w, w.Silo(1))
				synctest.Wait()

				began := time.Now()
				fails(t, errOf(a.Add(t.Context(), 1)), granary.ErrNotRun, context.DeadlineExceeded, "no silo is up")
				want(t, time.Since(began).Round(time.Second), 30*time.Second)
				fails(t, errOf(a.Add(within(t, time.Second), 1)), granary.ErrNotRun, "no silo is up")
				fails(t, GetTally(w.client, "b").Post(within(t, time.Second), 1), granary.ErrNotRun, "no silo is up")

				waiting := async(func() error { return errOf(a.Add(t.Context(), 1)) })
				time.Sleep(time.Second)
				w.Add()
				ok(t, <-waiting)
				want(t, must(a.GetState(t.Context())), 2)
			})
		})
	}
}

func TestNoCallFailsWhileTheOnlySiloRestarts(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		w.Add([]granary.GrainType{}...) // one that hosts nothing changes nothing
		w.Network().SetDelay(5 * time.Millisecond)
		busy, rest := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for n := 0; busy.Err() == nil; n++ {
					if total, err := GetTally(w.client, strconv.Itoa(i)+"/"+strconv.Itoa(n)).Add(t.Context(), 1); err != nil || total != 1 {
						t.Errorf("got %d, %v; want 1", total, err)
					}
					time.Sleep(20 * time.Millisecond)
				}
			})
		}
		for s, i := w.Silo(0), 0; i < 3; s, i = w.Add(), i+1 {
			time.Sleep(300 * time.Millisecond)
			slow := async(func() error { return GetTally(w.client, "slow").Hang(t.Context(), 3*time.Second) })
			time.Sleep(300 * time.Millisecond)
			w.Stop(s)
			ok(t, <-slow)
			time.Sleep(time.Second)
		}
		rest()
		callers.Wait()
	})
}

func TestCallThatMeetsTheLastSiloStoppingWaits(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		slow := async(func() error { return GetTally(w.client, "slow").Hang(t.Context(), 3*time.Second) })
		synctest.Wait()
		w.StoreOf(w.client).Cut() // so that it cannot know
		stopped := async(func() error { return w.Silo(0).Stop(t.Context()) })
		time.Sleep(2 * time.Second)
		added := async(func() error { return errOf(GetTally(w.client, "a").Add(t.Context(), 1)) })
		queued := async(func() error { return errOf(GetTally(w.client, "slow").Add(t.Context(), 1)) })
		ok(t, <-slow)
		ok(t, <-stopped)
		w.Heal()
		w.Add()
		ok(t, <-added)
		ok(t, <-queued)
	})
}

func TestUnhostedTypeFailsAtOnce(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		w.Add(w.grains()[:1]...)
		w.Stop(w.Silo(0))
		began := time.Now()
		fails(t, errOf(GetTally(w.Connect(), "a").Add(t.Context(), 1)), granary.ErrNotRun, "no silo hosts the grain type Tally")
		want(t, time.Since(began), 0)
	})
}

func TestFrozenSilo(t *testing.T) {
	run(t, simcluster.Config{Silos: 3}, func(t *testing.T, w *world) {
		a := w.on(t, w.Silo(1), "a")
		must(a.Add(t.Context(), 1))
		w.Pause(w.Silo(1), time.Minute)
		added := async(func() error { return errOf(a.Add(t.Context(), 1)) })
		want(t, must(a.GetState(t.Context())), 1)
		fails(t, <-added, granary.ErrUnknownOutcome, "declared dead")
		time.Sleep(time.Minute)
		want(t, must(a.GetState(t.Context())), 1)
	})
}

func TestCallsGoOnWithoutTheStore(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		w.StoreOf(w.client).Cut()
		time.Sleep(time.Minute)
		for i := range 10 {
			want(t, must(GetTally(w.client, strconv.Itoa(i)).Add(t.Context(), 1)), 1)
		}
	})
}

func TestStoreIsWiped(t *testing.T) {
	run(t, simcluster.Config{}, func(t *testing.T, w *world) {
		a := GetTally(w.client, "a")
		must(a.Add(t.Context(), 1))
		w.Pause(w.client, 5*time.Second) // so that it next finds another view 1
		w.Kill(w.Silo(0))
		control := w.Store().Control()
		for _, area := range []keyspace.Area{keyspace.Authority, keyspace.Membership} {
			for _, r := range must(control.Scan(t.Context(), store.Prefix(area.Prefix("default"), 100))) {
				must(store.Apply(t.Context(), control, store.Op{Kind: store.Delete, Key: r.Key, If: r.Version}))
			}
		}
		w.Add()
		time.Sleep(6 * time.Second)
		want(t, must(a.Add(t.Context(), 1)), 2)
	})
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestSilosDoNotMindADepartedClient(t *testing.T) {
	logs := new(logBuffer)
	config := simcluster.Config{Silos: 2, Configure: func(c *granary.Config) { c.Logger = slog.New(slog.NewTextHandler(logs, nil)) }}
	run(t, config, func(t *testing.T, w *world) {
		view := must(router.ClusterOf(w.Silo(0))).View
		before := view().Number
		for i, depart := range []func(granary.Caller){w.Kill, func(c granary.Caller) { w.Network().Isolate(w.HostOf(c)) }} {
			client := w.Connect()
			hung := async(func() error { return GetTally(client, "a").Hang(within(t, time.Hour), time.Hour) })
			time.Sleep(3 * time.Minute)
			want(t, w.cancelled.Load(), int64(i))
			depart(client)
			time.Sleep(80 * time.Second)
			want(t, w.cancelled.Load(), int64(i+1))
			w.Heal()
			fails(t, <-hung, granary.ErrUnknownOutcome)
		}
		want(t, view().Number, before)
		if strings.Contains(logs.String(), "client#") {
			t.Errorf("a silo complained of a client:\n%s", logs)
		}
	})
}

func TestStopDoesNotWaitForAFrozenClient(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		a := w.on(t, w.Silo(0), "a")
		w.Pause(w.client, 10*time.Second)
		began := time.Now()
		w.Stop(w.Silo(0))
		if took := time.Since(began); took >= time.Second {
			t.Fatalf("the stop took %v of virtual time", took)
		}
		time.Sleep(11 * time.Second)
		want(t, must(a.Where(t.Context())), w.Silo(1).ID())
	})
}

// A silo tells the sender of a one-way call that it forwards, but must not wait to.
func TestForwardingDoesNotWaitForAClientThatReadsNothing(t *testing.T) {
	run(t, simcluster.Config{Silos: 2}, func(t *testing.T, w *world) {
		a, bulk := w.on(t, w.Silo(0), "a"), w.on(t, w.Silo(0), "bulk")
		ok(t, a.Post(t.Context(), 0))
		synctest.Wait()
		ok(t, GetTally(w.Silo(0), "a").Move(t.Context(), w.Silo(1).ID()))
		time.Sleep(time.Second)
		w.Network().Block(w.HostOf(w.Silo(0)), w.HostOf(w.client))
		var calls sync.WaitGroup
		for range 250 {
			calls.Go(func() { _, _ = bulk.Bulk(t.Context(), 60_000) }) // they only fill the connection
			time.Sleep(time.Millisecond)
		}
		ok(t, a.Post(t.Context(), 1))
		time.Sleep(time.Second)
		want(t, must(GetTally(w.Silo(1), "a").GetState(t.Context())), 1)
		w.Heal()
		calls.Wait()
	})
}
