package operations

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store/memory"
)

func statusOf(t *testing.T, status ops.Status, s *granary.Silo) ops.SiloStatus {
	t.Helper()
	i := slices.IndexFunc(status.Silos, func(m ops.SiloStatus) bool { return m.ID == s.ID() })
	if i < 0 {
		t.Fatalf("silo %v is not in %+v", s.ID(), status)
	}
	return status.Silos[i]
}

func TestStatusDescribesEachSilo(t *testing.T) {
	run(t, 3, func(t *testing.T, w *world) {
		w.on(1, "a")
		w.on(1, "b")
		check(t, w.on(1, "gone").Leave(t.Context()))
		time.Sleep(time.Minute)
		for _, api := range []*ops.API{w.api, must(ops.New(w.Silo(1)))} {
			status := must(api.Status(t.Context()))
			s := statusOf(t, status, w.Silo(1))
			want(t, "silo", fmt.Sprintln(s.Address, s.Ready, s.Types, s.SoleHostOf, s.Activations, s.ActivationsByType),
				"silo1:4100 true [Clerk Till] [] 2 map[Clerk:0 Till:2]\n")
			wantNear(t, "uptime", s.Uptime, 60, 1)
			wantNear(t, "the ring", status.Silos[0].Share+status.Silos[1].Share+status.Silos[2].Share, 1, 1e-9)
		}
	})
}

func TestSilentSiloIsShownBesideTheOthers(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx := t.Context()
		w.on(0, "near")
		w.on(1, "far")
		w.Network().Partition(w.HostOf(w.client), w.HostOf(w.Silo(1)))
		began := time.Now()
		status := must(w.api.Status(ctx))
		want(t, "the silent silo", statusOf(t, status, w.Silo(1)).Error, "no answer in 2s")
		want(t, "the other", statusOf(t, status, w.Silo(0)).Activations, 1)
		page := must(w.api.Grains(ctx, ops.GrainQuery{}))
		want(t, "grains and silent silos", [2]int{len(page.Content), len(page.Unanswered)}, [2]int{1, 1})
		want(t, "silent in stuck", len(must(w.api.Stuck(ctx, ops.StuckQuery{})).Unanswered), 1)
		want(t, "silent in the audit", len(must(w.api.Audit(ctx)).Unanswered), 1)
		want(t, "virtual time for four questions", time.Since(began).Round(time.Second), 8*time.Second)
		_, err := w.api.Deactivate(ctx, tillID("far"), false)
		wantError(t, err, nil, "which did not answer")
	})
}

func TestSilosAnswerWhileTheStoreIsDown(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		w.on(0, "a")
		w.StoreOf(w.client).Cut()
		w.StoreOf(w.Silo(0)).Cut()
		time.Sleep(5 * time.Second)
		status := must(w.api.Status(t.Context()))
		want(t, "a stale view and an unready silo", status.ViewError != "" && status.Silos[0].Error == "" && !status.Silos[0].Ready, true)
		want(t, "located", must(w.api.Locate(t.Context(), tillID("a"), false)).Active, true)
	})
}

func TestActivityIsMergedOverSilos(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx := t.Context()
		hot, warm := w.on(0, "hot"), w.on(1, "warm")
		before := must(w.api.Meters(ctx))
		want(t, "the first interval", before.Since(ops.Reading{}).Interval, 0)
		for i := range 100 {
			if check(t, hot.Work(ctx, 10*time.Millisecond)); i%4 == 0 {
				check(t, warm.Work(ctx, 40*time.Millisecond))
			} else if i%10 == 1 {
				wantError(t, warm.Fail(ctx), nil, "receipt")
			}
		}
		must(w.api.Status(ctx)) // its probes are not the user's calls
		a := must(w.api.Meters(ctx)).Since(before)
		want(t, "counts", fmt.Sprint(a.Total.Calls, a.Total.Errors, len(a.Types), len(a.Methods), len(a.Silos)), "135 10 1 2 2")
		work := a.Methods[0]
		wantNear(t, "the rate of Work", work.CallsPerSecond, 62.5, 1)
		wantNear(t, "its median", work.P50, 0.010, 0.003)
		wantNear(t, "its tail", work.P99, 0.040, 0.01)
		want(t, "the hottest", fmt.Sprint(a.Hottest[0].Key, a.Hottest[0].Silo, a.Hottest[1].Key), fmt.Sprint(ops.Key("hot"), w.Silo(0).ID(), ops.Key("warm")))
		wantNear(t, "its rate", a.Hottest[0].CallsPerSecond, 50, 1)
	})
}

func TestRatesSurviveRestartsAndMissedReadings(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx, last := t.Context(), must(w.api.Meters(t.Context()))
		callsAfter := func(key string, calls int) uint64 {
			for range calls {
				check(t, GetTill(w.client, key).Work(ctx, 10*time.Millisecond))
			}
			now := must(w.api.Meters(ctx))
			defer func() { last = now }()
			return now.Since(last).Total.Calls
		}
		w.on(0, "a")
		w.on(1, "b")
		check(t, GetTill(w.client, "a").Work(ctx, 0)) // so that the client need not ask the silo that will be silent
		want(t, "at first", callsAfter("b", 500), 503)

		w.Network().Partition(w.HostOf(w.client), w.HostOf(w.Silo(1)))
		want(t, "with a silo silent", callsAfter("a", 3), 3)
		w.Heal()
		want(t, "when it is back, without its past", callsAfter("a", 4), 4)

		w.Stop(w.Silo(1))
		must(w.Start("silo1"))
		w.on(2, "b")
		want(t, "before the new silo counts", callsAfter("a", 5), 5)
		want(t, "once it does", callsAfter("b", 6), 6)
	})
}

func TestStuckRequestsAreFoundBeforeTheirDeadline(t *testing.T) {
	run(t, 2, func(t *testing.T, w *world) {
		ctx := t.Context()
		jammed, dozing, busy := w.on(1, "jammed"), w.on(0, "dozing"), w.on(0, "busy")
		check(t, w.on(0, "timer").JamLater(ctx, 3*time.Second))
		start(func() error { return jammed.Jam(ctx) })
		time.Sleep(time.Second)
		start(func() error { return dozing.Doze(ctx, 20*time.Second) })
		for range 3 {
			start(func() error { return jammed.Work(ctx, 0) })
		}
		for range 20 { // each is quick, though the last waits long
			start(func() error { return busy.Work(ctx, 700*time.Millisecond) })
		}
		want(t, "stuck at once", must(w.api.Stuck(ctx, ops.StuckQuery{})).Total, 0)
		for range 50 { // calls that interleave must not make a request look young
			time.Sleep(100 * time.Millisecond)
			check(t, dozing.Peek(ctx))
		}
		stuck := must(w.api.Stuck(ctx, ops.StuckQuery{}))
		var rows []string
		for _, r := range stuck.Requests {
			rows = append(rows, fmt.Sprintf("%v %.0fs queue=%d running=%v overdue=%v stack=%q", r.Key, r.Age, r.Queue, r.Running, r.Overdue, r.Stack))
		}
		want(t, "stuck", strings.Join(rows, "\n"), `jammed 6s queue=3 running=true overdue=false stack=""
dozing 5s queue=0 running=false overdue=false stack=""
timer 3s queue=0 running=true overdue=false stack=""`)
		want(t, "where and in what", fmt.Sprint(stuck.Requests[0].Silo, stuck.Requests[0].Method), fmt.Sprint(w.Silo(1).ID(), "Jam"))
		stack := must(w.api.Stuck(ctx, ops.StuckQuery{Stacks: true})).Requests[0].Stack
		want(t, "the stack shows the method", strings.Contains(stack, "(*till).Jam"), true)
	})
}

func TestStacksAreTakenAtMostOnceInFiveSeconds(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		hasStack := func(key string) bool {
			return must(w.api.Locate(t.Context(), tillID(key), true)).Hosts[0].Requests[0].Stack != ""
		}
		for _, key := range []string{"first", "second"} {
			ref := w.on(0, key)
			start(func() error { return ref.Jam(t.Context()) })
			time.Sleep(time.Second)
			want(t, "a stack for the "+key, hasStack(key), key == "first")
		}
		want(t, "the first's again", hasStack("first"), true)
		time.Sleep(5 * time.Second)
		want(t, "the second's, later", hasStack("second"), true)
	})
}

func TestRecentDeadlocksAreBounded(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		for i := range 25 {
			key := fmt.Sprint("d", i)
			wantError(t, GetTill(w.client, key).Relay(t.Context(), []string{"other", key}), granary.ErrDeadlock, "")
		}
		deadlocks := must(w.api.Stuck(t.Context(), ops.StuckQuery{})).Deadlocks
		want(t, "kept", len(deadlocks), 20)
		want(t, "the newest is first", strings.Contains(deadlocks[0].Cycle, "Till/d24.Relay"), true)
		want(t, "counted", must(w.api.Status(t.Context())).Silos[0].Deadlocks, 25)
	})
}

func TestPagesHoldEveryGrainOnce(t *testing.T) {
	run(t, 3, func(t *testing.T, w *world) {
		ctx := t.Context()
		keys := []string{"", "\x00", "\x00\x00", "\xff", "a", "a\x00", "A"}
		for i := range 200 {
			keys = append(keys, fmt.Sprint(i))
		}
		for i, key := range keys {
			w.on(i%3, key)
		}
		for i := range 3 { // one stateless worker on every silo
			check(t, GetClerk(w.Silo(i), 7).Greet(ctx))
		}
		must(w.api.Status(ctx))
		list := func(q ops.GrainQuery) (found []string) {
			for {
				page := must(w.api.Grains(ctx, q))
				for _, g := range page.Content {
					found = append(found, string(g.Key))
				}
				if q.Cursor = page.Next; page.Next == "" {
					return found
				}
				want(t, "the listing advances", len(found) < 2*len(keys), true)
				want(t, "a page before the last", len(page.Content), q.Limit)
			}
		}
		sorted := slices.Sorted(slices.Values(keys))
		for _, limit := range []int{1, 2, 7, 210, 1000} {
			want(t, fmt.Sprint("pages of ", limit), fmt.Sprintf("%q", list(ops.GrainQuery{Limit: limit})), fmt.Sprintf("%q", append([]string{"7", "7", "7"}, sorted...)))
		}
		want(t, "of one type", len(list(ops.GrainQuery{Type: " till", Limit: 50})), len(keys))
		want(t, "of one silo", len(list(ops.GrainQuery{Type: "Till", Silo: "SILO1:4100 ", Limit: 50})), len(keys)/3)

		_, err := w.api.Grains(ctx, ops.GrainQuery{Type: "Till", Cursor: must(w.api.Grains(ctx, ops.GrainQuery{})).Next})
		wantError(t, err, ops.ErrInvalid, "belongs to another")
		_, err = w.api.Grains(ctx, ops.GrainQuery{Limit: 1001})
		wantError(t, err, ops.ErrInvalid, "between 1 and 1000")
		_, err = w.api.Grains(ctx, ops.GrainQuery{Silo: "silo9:4100"})
		wantError(t, err, ops.ErrNotFound, "choose from: silo0:4100#")
	})
}

func TestPageAllocatesLittleHoweverManyGrainsThereAre(t *testing.T) {
	ctx := t.Context()
	silo := must(granary.Start(ctx, granary.Config{Store: memory.New(), Grains: []granary.GrainType{clerks()}}))
	defer func() { check(t, silo.Stop(context.Background())) }()
	const grains = 20_000
	for i := range int64(grains) {
		check(t, GetClerk(silo, i).Greet(ctx))
	}
	api := must(ops.New(silo))
	allocations := math.Inf(1)
	for range 5 { // the count includes the silo's background work, which only ever adds to it
		allocations = min(allocations, testing.AllocsPerRun(1, func() { must(api.Grains(ctx, ops.GrainQuery{Limit: 10})) }))
	}
	want(t, fmt.Sprint(allocations, " allocations are far fewer than the grains"), allocations < grains/10, true)
}

func TestLocateActivatesNothing(t *testing.T) {
	for name, options := range map[string][]granary.HostOption{"built in": nil, "external": {granary.Directory(directory.OnStore(memory.New()))}} {
		t.Run(name, func(t *testing.T) {
			run(t, 2, func(t *testing.T, w *world) {
				ctx := t.Context()
				want(t, "active", must(w.api.Locate(ctx, tillID("a"), false)).Active, false)
				want(t, "activations", w.Silo(0).Stats().Activations+w.Silo(1).Stats().Activations, 0)
				w.on(1, "a")
				for _, idle := range []ops.Seconds{10, 20} { // looking is no use of it
					time.Sleep(10 * time.Second)
					host := must(w.api.Locate(ctx, granary.GrainID{Type: "TILL", Key: "a"}, false)).Hosts[0]
					want(t, "host", fmt.Sprint(host.Silo, host.Phase), fmt.Sprint(w.Silo(1).ID(), "active"))
					wantNear(t, "idle", host.Idle, idle, 0.2)
				}
				_, err := w.api.Locate(ctx, granary.GrainID{Type: "Clerk", Key: "007"}, false)
				wantError(t, err, ops.ErrInvalid, "not an int64")
			}, options...)
		})
	}
}
