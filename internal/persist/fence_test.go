package persist

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

var faults = map[string]sim.StoreFault{
	"none":         {},
	"request lost": {Kind: sim.RequestLost},
	"reply lost":   {Kind: sim.ReplyLost},
	"lands soon":   {Kind: sim.LandsLate, Delay: time.Millisecond},
	"lands late":   {Kind: sim.LandsLate, Delay: time.Minute},
	"hangs":        {Delay: time.Hour},
}

// The late commits here are creations, whose condition holds again once the
// state has been cleared: only the fence stops them.
func TestWriteOutlivesFaultsOfItsCommitAndOfTheFence(t *testing.T) {
	for commitName, commit := range faults {
		for fenceName, replacement := range faults {
			t.Run(commitName+", then "+fenceName, func(t *testing.T) {
				withSilo(t, func(t *testing.T, s *silo) {
					s.path.ScriptData(commit, replacement)
					version := s.write("a", store.Absent, "v")
					if s.expect("a", "v") != version {
						t.Fatal("the version stored is not the one acknowledged")
					}
					s.path.ScriptData(commit)
					must(t, s.Clear(grain("a"), "state", version))
					time.Sleep(2 * time.Minute)
					s.write("a", s.expect("a", ""), "next")
				})
			})
		}
	}
}

func TestEvictedSiloCannotWrite(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.path.ScriptData(sim.StoreFault{Delay: time.Second})
		sent, waiting := s.start("a", store.Absent, "v"), s.start("b", store.Absent, "v")
		next := s.successor()
		for _, err := range []error{sent(), waiting(), s.start("c", store.Absent, "v")()} {
			mustMatch(t, err, fault.ErrNotRun, ErrFenced)
		}
		next.expect("a", "")
		must(t, Fence(t.Context(), s.shared.Data(), cluster, s.id))
		must(t, s.Close(t.Context()))
	})
}

func TestEvictionWhileAWriteIsInDoubt(t *testing.T) {
	overwrite := func(next *silo, read store.Version) { next.write("a", read, "successor's") }
	erase := func(next *silo, read store.Version) { must(next.t, next.Clear(grain("a"), "state", read)) }
	for name, test := range map[string]struct {
		exists, clears bool // the state, and the write in doubt
		fault          sim.StoreFaultKind
		successor      func(next *silo, read store.Version)
		want           error
	}{
		"landed":                    {exists: true, fault: sim.ReplyLost},
		"lost":                      {exists: true, fault: sim.RequestLost, want: fault.ErrNotRun},
		"late":                      {exists: true, fault: sim.LandsLate, want: fault.ErrNotRun},
		"landed and overwritten":    {exists: true, fault: sim.ReplyLost, successor: overwrite, want: fault.ErrUnknownOutcome},
		"created and cleared":       {fault: sim.ReplyLost, successor: erase, want: fault.ErrUnknownOutcome},
		"clear lost, other cleared": {exists: true, clears: true, fault: sim.RequestLost, successor: erase, want: fault.ErrUnknownOutcome},
	} {
		t.Run(name, func(t *testing.T) {
			withSilo(t, func(t *testing.T, s *silo) {
				var read store.Version
				if test.exists {
					read = s.write("a", store.Absent, "old")
				}
				s.path.ScriptData(sim.StoreFault{Kind: test.fault, Delay: 2 * time.Second}, sim.StoreFault{Delay: 3 * time.Second})
				var wait func() error
				if test.clears {
					wait = background(func() error { return s.Clear(grain("a"), "state", read) })
				} else {
					wait = s.start("a", read, "new")
				}

				next := s.successor()
				value := "old"
				if test.fault == sim.ReplyLost {
					value = "new"
				}
				loaded := next.expect("a", value)
				if test.successor != nil {
					test.successor(next, loaded)
				}
				mustMatch(t, wait(), test.want)
				if test.successor == nil {
					next.expect("a", value)
				}
				mustMatch(t, s.start("b", store.Absent, "v")(), fault.ErrNotRun, ErrFenced)
				if fences := s.stored(keyspace.Fences); len(fences) != 1 {
					t.Fatalf("%d fences, want only the successor's", len(fences))
				}
			})
		})
	}
}

func TestWritesWaitOutAnOutage(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.path.Cut()
		sent, waiting := s.start("a", store.Absent, "v"), s.start("b", store.Absent, "v")
		time.Sleep(patience - time.Second)
		s.path.Heal()
		must(t, errors.Join(sent(), waiting()))
		if got := s.spy.commits.Load(); got > 150 {
			t.Fatalf("%d commits in the outage, want back-off", got)
		}
	})
}

func TestWritesGiveUpAndSettledCoversThem(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		began := time.Now()
		s.path.ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: time.Hour}, sim.StoreFault{Delay: time.Second})
		sent, waiting := s.start("a", store.Absent, "v"), s.start("b", store.Absent, "v")
		s.path.Cut()
		must(t, s.Settled(t.Context())) // no call has returned yet
		mustMatch(t, sent(), fault.ErrUnknownOutcome)
		err := waiting()
		mustMatch(t, err, fault.ErrNotRun)
		mustSay(t, err, "Account/b", sim.ErrStoreFault.Error())
		if took := time.Since(began); took != patience {
			t.Fatalf("gave up after %v", took)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		mustMatch(t, s.Settled(ctx), context.DeadlineExceeded)
		s.path.Heal()
		must(t, s.Settled(t.Context()))
		time.Sleep(2 * time.Hour)
		s.expect("a", "")
		s.expect("b", "")
	})
}

func TestOpenOutlivesAFaultButNotAnOutage(t *testing.T) {
	for _, f := range faults {
		bubble.Test(t, func(t *testing.T) {
			path := sim.NewStore(memory.New())
			defer path.Close()
			cfg := Config{Table: path.Data(), Cluster: cluster, Silo: ident.NewSiloID("host:1", 1)}
			path.ScriptData(f)
			j, err := Open(t.Context(), cfg)
			must(t, err)
			time.Sleep(2 * time.Minute)
			_, err = j.Write(grain("a"), "state", store.Absent, nil)
			must(t, errors.Join(err, j.Close(t.Context())))

			path.Cut()
			_, err = Open(t.Context(), cfg)
			mustMatch(t, err, sim.ErrStoreFault)
		})
	}
}

// Each grain writes and clears at random, and checks every verdict against the
// store. Outages outlast the writes' patience, and late commits the outages.
func TestVerdictsAreTrueUnderSeededFaults(t *testing.T) {
	for seed := range uint64(20) {
		withSilo(t, func(t *testing.T, s *silo) {
			witness := newSilo(t, s.shared, 2)
			s.path.Shake(seed, 0.3, time.Duration(1+seed%4*5)*time.Second)
			time.AfterFunc(20*time.Second, s.path.Cut)
			time.AfterFunc(70*time.Second, s.path.Heal)
			var wg sync.WaitGroup
			for i := range uint64(8) {
				wg.Go(func() {
					if err := exercise(s, witness, grain(fmt.Sprint(i)), rand.New(rand.NewPCG(seed, i))); err != nil {
						t.Errorf("seed %d: %v", seed, err)
					}
				})
			}
			wg.Wait()
		})
	}
}

func exercise(s, witness *silo, id ident.GrainID, random *rand.Rand) error {
	ctx := s.t.Context()
	var held Record
	for step := range 40 {
		var value string
		var err error
		if random.IntN(2) == 0 {
			err = s.Clear(id, "state", held.Version)
		} else {
			value = strconv.Itoa(step)
			_, err = s.Write(id, "state", held.Version, []byte(value))
		}
		if errors.Is(err, fault.ErrConflict) {
			return fmt.Errorf("step %d: a write landed after a load: %w", step, err)
		}
		if err := s.Settled(ctx); err != nil {
			return err
		}
		found, loadErr := witness.Load(ctx, id, "state")
		if loadErr != nil {
			return loadErr
		}
		landed, unchanged := string(found[0].Value) == value, found[0].Version == held.Version
		if !landed && err == nil || !unchanged && errors.Is(err, fault.ErrNotRun) || !landed && !unchanged {
			return fmt.Errorf("step %d: found %q after writing %q, with the verdict %q", step, found[0].Value, value, fmt.Sprint(err))
		}
		held = found[0]
		time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
	}
	return nil
}
