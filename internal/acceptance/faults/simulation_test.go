package faults

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/placement"
	"github.com/granary/granary/store/memory"
)

var seeds = flag.Uint64("seeds", 30, "how many seeds TestSimulation runs, from 1 or from "+simcluster.SeedVariable)

const (
	keysPerType = 4
	callers     = 6
	mishaps     = 14
	// recovery is how long a healed cluster has until it must serve every call.
	recovery = 20 * time.Second
)

func TestSimulation(t *testing.T) {
	first := simcluster.ChooseSeed(t, 1)
	for seed := first; seed < first+*seeds; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { simulate(t, seed) })
	}
}

// A variety is how one type is hosted, on every silo of a run.
type variety struct{ onStore, reentrant, remembers, rebalanced, scattered, shortLived bool }

func drawVariety(r *rand.Rand) variety {
	return variety{r.IntN(3) == 0, r.IntN(2) == 0, r.IntN(4) > 0, r.IntN(2) == 0, r.IntN(2) == 0, r.IntN(4) == 0}
}

func (v variety) options(config *granary.Config) (options []granary.HostOption) {
	add := func(wanted bool, option granary.HostOption) {
		if wanted {
			options = append(options, option)
		}
	}
	add(v.onStore, granary.Directory(directory.OnStore(config.Store)))
	add(v.reentrant, granary.Reentrant())
	add(v.rebalanced, granary.Rebalance())
	add(v.scattered, granary.Placement(placement.Random))
	add(v.shortLived, granary.IdleTimeout(time.Second))
	return options
}

// hosting returns the configuration of a cluster of cells that w watches.
func (w *witness) hosting(silos int, counters, registers variety) simcluster.Config {
	return simcluster.Config{Silos: silos, Store: watchedStore{memory.New(), w}, Configure: func(c *granary.Config) {
		c.Logger = slog.New(slog.NewTextHandler(w, nil))
		c.Grains = []granary.GrainType{
			HostCounter(func(g *granary.Grain, _ string) Counter { return w.newCell(g, count, counters.remembers) }, counters.options(c)...),
			HostRegister(func(g *granary.Grain, _ string) Register { return w.newCell(g, replace, registers.remembers) }, registers.options(c)...),
		}
	}}
}

// run runs fn on a cluster, and fails the test if the witness has objected by the
// time that has stopped.
func (w *witness) run(t *testing.T, config simcluster.Config, fn func(*testing.T, *simcluster.Cluster)) {
	t.Helper()
	config.Stopped = func(t *testing.T) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.objections) > 0 {
			t.Error(strings.Join(w.objections[:min(10, len(w.objections))], ""))
		}
		if t.Failed() {
			t.Log(w.story.String())
		}
	}
	simcluster.Run(t, config, fn)
}

// A subject is one grain, as its callers see it.
type subject struct {
	name    string
	ref     func(granary.Caller) Counter
	next    func(n, id int) int
	history []call
}

// A simulation is one seed's cluster, with its callers and its mishaps.
type simulation struct {
	*simcluster.Cluster
	*witness
	subjects []*subject
	// client makes a share of the calls, through every mishap.
	client *granary.Client
	// clock orders the beginnings and ends of calls.
	clock atomic.Int64
	// changes are the joins, drains and stops that are under way.
	changes sync.WaitGroup

	// mu guards these and the histories.
	mu sync.Mutex
	// silos have not been told to stop, nor killed. Doomed ones have been told.
	silos, doomed []*granary.Silo
}

func simulate(t *testing.T, seed uint64) {
	r, s := rand.New(rand.NewPCG(seed, 1)), &simulation{witness: newWitness()}
	counters, registers := drawVariety(r), drawVariety(r)
	config := s.hosting(2+r.IntN(3), counters, registers)
	config.Seed, config.CopyLocally = seed, r.IntN(2) == 0
	for i := range keysPerType {
		key := strconv.Itoa(i)
		s.subjects = append(s.subjects,
			&subject{name: "Counter" + key, next: count, ref: func(from granary.Caller) Counter { return GetCounter(from, key) }},
			&subject{name: "Register" + key, next: replace, ref: func(from granary.Caller) Counter { return GetRegister(from, key) }})
	}
	s.run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		s.Cluster = c
		s.note("seed %d: counters %+v, registers %+v, copying %t", c.Seed(), counters, registers, config.CopyLocally)
		for i := range config.Silos {
			s.silos = append(s.silos, c.Silo(i))
		}
		s.client = c.Connect()
		var calls sync.WaitGroup
		busy, rest := context.WithCancel(t.Context())
		for i := range uint64(callers) {
			calls.Go(func() { s.keepCalling(busy, rand.New(rand.NewPCG(seed, 2+i)), &calls) })
		}
		s.Shake(simcluster.Faults{NetworkDelay: between(r, time.Millisecond, 100*time.Millisecond)})
		for range mishaps {
			time.Sleep(between(r, 5*time.Millisecond, 15*time.Second))
			s.mishap(r)
		}
		time.Sleep(between(r, time.Second, 15*time.Second))
		s.heal()
		time.Sleep(2 * time.Second)
		rest()
		healed := time.After(recovery)
		calls.Wait()
		s.changes.Wait()
		<-healed
		s.judge(t)
	})
}

// between draws a duration whose logarithm is about uniform, so that events come
// both in bursts and far apart.
func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), r.Float64()))
}

// keepCalling makes calls until busy ends. It waits a while at most for each, so that
// stalled calls do not keep it from the silos and grains that still serve.
func (s *simulation) keepCalling(busy context.Context, r *rand.Rand, calls *sync.WaitGroup) {
	for busy.Err() == nil {
		g, from, changes := s.subjects[r.IntN(len(s.subjects))], s.pickCaller(r), r.IntN(3) > 0
		detour := Detour{Migrate: r.IntN(8) == 0, Deactivate: r.IntN(12) == 0}
		if r.IntN(4) == 0 {
			detour.Sleep = between(r, time.Millisecond, 8*time.Second)
		}
		if r.IntN(6) == 0 {
			detour.Visit = strconv.Itoa(r.IntN(keysPerType))
		}
		ctx, cancel := context.Background(), func() {}
		if r.IntN(3) == 0 {
			ctx, cancel = context.WithTimeout(ctx, between(r, 10*time.Millisecond, 10*time.Second))
		}
		ended := make(chan struct{})
		calls.Go(func() {
			defer close(ended)
			defer cancel()
			_ = s.call(ctx, from, g, changes, detour) // it is in the history
		})
		select {
		case <-ended:
		case <-time.After(2 * time.Second):
		}
		time.Sleep(between(r, 10*time.Millisecond, 2*time.Second))
	}
}

func (s *simulation) call(ctx context.Context, from granary.Caller, g *subject, changes bool, detour Detour) error {
	c := call{began: s.clock.Add(1)}
	if changes {
		c.change = int(c.began)
		c.result, c.err = g.ref(from).Change(ctx, c.change, detour)
	} else {
		c.result, c.err = g.ref(from).Read(ctx, detour)
	}
	c.ended = s.clock.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	g.history = append(g.history, c)
	return c.err
}

// judge checks that the healed cluster serves, and then all that has happened.
func (s *simulation) judge(t *testing.T) {
	t.Helper()
	s.note("judging")
	s.silos = append(s.silos, s.Add()) // the others may all be drained
	time.Sleep(time.Second)
	from := []granary.Caller{s.client}
	for _, silo := range s.silos {
		from = append(from, silo)
	}
	var outcomes struct{ served, notRun, unknown int }
	for _, g := range s.subjects {
		for _, from := range from {
			if err := errors.Join(s.call(t.Context(), from, g, false, Detour{}), s.call(t.Context(), from, g, true, Detour{})); err != nil {
				t.Fatalf("the healed cluster does not serve %v: %v", nameOf(from), err)
			}
		}
		ledger, err := g.ref(s.silos[0]).Ledger(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		s.witness.mu.Lock()
		runs := maps.Clone(s.runs)
		s.witness.mu.Unlock()
		checkHistory(t, g, ledger, runs)
		for _, c := range g.history {
			switch {
			case c.err == nil:
				outcomes.served++
			case errors.Is(c.err, granary.ErrNotRun):
				outcomes.notRun++
			case errors.Is(c.err, granary.ErrUnknownOutcome):
				outcomes.unknown++
			}
		}
	}
	time.Sleep(30 * time.Millisecond)
	if err := s.Audit(); err != nil {
		t.Error(err)
	}
	s.witness.mu.Lock()
	defer s.witness.mu.Unlock()
	t.Logf("calls %+v, activations %d, carried %d", outcomes, s.lives, s.carried)
}
