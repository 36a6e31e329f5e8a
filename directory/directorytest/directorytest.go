// Package directorytest checks that a directory keeps the promises of package directory.
package directorytest

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/ident"
)

// Run tests a directory. Each subtest calls open once, for an empty directory,
// and open arranges to close it with t.Cleanup. Subtests run one at a time.
//
// It cannot check that entries survive a restart or failover of the database.
func Run(t *testing.T, open func(t *testing.T) directory.Directory) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"SwapComparesWholeEntries", swapComparesWholeEntries},
		{"EntriesAreExact", entriesAreExact},
		{"GrainsAndClustersAreApart", grainsAndClustersAreApart},
		{"OneRacingSwapWins", oneRacingSwapWins},
		{"ConcurrentGrainsKeepTheirResults", concurrentGrainsKeepTheirResults},
		{"CancelledSwapTellsNoLie", cancelledSwapTellsNoLie},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, open(t)}) })
	}
}

type suite struct {
	t *testing.T
	d directory.Directory
}

// A place is where one entry is kept.
type place struct {
	cluster string
	grain   directory.GrainID
}

func at(key string) place { return place{"test", directory.GrainID{Type: "T", Key: key}} }

func entry(n int) directory.Entry { return directory.Entry{Silo: "silo:1#a", Token: uint64(n) + 1} } //nolint:gosec // n is a count

var none directory.Entry

func (s suite) try(p place, old, next directory.Entry) bool {
	s.t.Helper()
	swapped, err := s.d.Swap(s.t.Context(), p.cluster, p.grain, old, next)
	if err != nil {
		s.t.Errorf("Swap of %v in cluster %q: %v", p.grain, p.cluster, err)
	}
	return swapped
}

func (s suite) swap(p place, old, next directory.Entry, want bool) {
	s.t.Helper()
	if got := s.try(p, old, next); got != want {
		s.t.Errorf("Swap of %v in cluster %q from %+v to %+v = %v, want %v", p.grain, p.cluster, old, next, got, want)
	}
}

func (s suite) expect(p place, want directory.Entry) {
	s.t.Helper()
	if got, err := s.d.Get(s.t.Context(), p.cluster, p.grain); got != want || err != nil {
		s.t.Errorf("Get of %v in cluster %q = %+v, %v; want %+v", p.grain, p.cluster, got, err, want)
	}
}

func swapComparesWholeEntries(s suite) {
	entries := []directory.Entry{none, {Silo: "a:1#a", Token: 1}, {Silo: "a:1#a", Token: 2}, {Silo: "A:1#a", Token: 1}}
	p := at("k")
	for _, held := range entries {
		for _, old := range entries {
			for _, next := range entries {
				s.swap(p, none, held, true)
				s.swap(p, old, next, old == held)
				want := held
				if old == held {
					want = next
				}
				s.expect(p, want)
				s.swap(p, want, none, true)
				if s.t.Failed() {
					return
				}
			}
		}
	}
}

func entriesAreExact(s suite) {
	p, e := at("k"), directory.Entry{Silo: strings.Repeat("s", 512), Token: math.MaxInt64}
	s.swap(p, none, e, true)
	s.expect(p, e)
	s.swap(p, directory.Entry{Silo: e.Silo, Token: e.Token - 1}, none, false)
	s.swap(p, directory.Entry{Silo: e.Silo[:511] + "t", Token: e.Token}, none, false)
	s.swap(p, e, none, true)
}

func grainsAndClustersAreApart(s suite) {
	longKey, longName := strings.Repeat("\xff", ident.MaxKeyTextBytes-1), strings.Repeat("n", ident.MaxNameBytes-1)
	var places []place
	for _, key := range []string{"", " ", "a", "A", "a ", "7", "007", "\x00", "a\x00", "a\x00b", "\xfe", "\xff", "\ufffd",
		"\u00e9", "e\u0301", "%", "_", "*", "'", `\`, "a/b", longKey, longKey + "a", longKey + "b"} {
		places = append(places, at(key))
	}
	for _, parts := range [][3]string{
		{"Test", "T", "a"}, {"test", "t", "a"}, {"test", "Ta", ""}, {"tes", "tT", "a"},
		{"a.b", "c", "d"}, {"a", "b.c", "d"}, {"a", "b", "c.d"},
		{longName + "a", longName + "a", longKey + "a"},
		{longName + "a", longName + "b", longKey + "a"},
		{longName + "b", longName + "a", longKey + "a"},
	} {
		places = append(places, place{parts[0], directory.GrainID{Type: parts[1], Key: parts[2]}})
	}
	for i, p := range places {
		s.swap(p, none, entry(i), true)
	}
	for i, p := range places {
		s.expect(p, entry(i))
		s.swap(p, entry(i), none, true)
		s.expect(p, none)
	}
}

// Rounds insert, replace and delete in turn. A loser must already see the winner.
func oneRacingSwapWins(s suite) {
	const racers, rounds = 8, 30
	p, held := at("k"), none
	for round := range rounds {
		var (
			race sync.WaitGroup
			wins atomic.Int32
			won  atomic.Pointer[directory.Entry]
			seen [racers]directory.Entry
		)
		for i := range racers {
			race.Go(func() {
				next := entry(round*racers + i)
				if round%3 == 2 {
					next = none
				}
				if s.try(p, held, next) {
					wins.Add(1)
					won.Store(&next)
				}
				var err error
				if seen[i], err = s.d.Get(s.t.Context(), p.cluster, p.grain); err != nil {
					s.t.Errorf("Get: %v", err)
				}
			})
		}
		race.Wait()
		if wins.Load() != 1 {
			s.t.Fatalf("%d of %d racing swaps from %+v succeeded, want 1", wins.Load(), racers, held)
		}
		held = *won.Load()
		for _, got := range seen {
			if got != held {
				s.t.Fatalf("Get after a racing swap = %+v, want the winner's %+v", got, held)
			}
		}
	}
}

func concurrentGrainsKeepTheirResults(s suite) {
	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			p := at(fmt.Sprint(i))
			s.swap(p, none, entry(i), true)
			s.swap(p, entry(i+i%2), entry(i), i%2 == 0)
			s.expect(p, entry(i))
			s.swap(p, entry(i), none, true)
			s.expect(p, none)
		})
	}
	callers.Wait()
}

func cancelledSwapTellsNoLie(s suite) {
	ctx, cancel := context.WithCancel(s.t.Context())
	cancel()
	p := at("k")
	if swapped, err := s.d.Swap(ctx, p.cluster, p.grain, none, entry(0)); err == nil {
		if !swapped {
			s.t.Error("a cancelled Swap reported a mismatch in place of an error")
		}
		s.expect(p, entry(0))
	}
	p = at("other")
	s.swap(p, none, entry(1), true)
	if got, err := s.d.Get(ctx, p.cluster, p.grain); err == nil && got != entry(1) {
		s.t.Errorf("a cancelled Get returned %+v in place of an error", got)
	}
}
