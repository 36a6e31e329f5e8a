package faults

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

var silos = flag.Int("silos", 16, "how many silos TestManySilosServeThroughAJoinAndACrash starts")

func TestManySilosServeThroughAJoinAndACrash(t *testing.T) {
	n := *silos
	grains := 30 * n
	watch(t, n, func(t *testing.T, c *simcluster.Cluster, w *witness) {
		// readAll spreads the reads over a second. The last silo makes none, as it is to crash.
		readAll := func(detour Detour) {
			var calls sync.WaitGroup
			errs := make([]error, grains)
			for i := range grains {
				calls.Go(func() { _, errs[i] = GetCounter(c.Silo(i%(n-1)), strconv.Itoa(i)).Read(t.Context(), detour) })
				time.Sleep(time.Second / time.Duration(grains))
			}
			calls.Wait()
			check(t, errors.Join(errs...))
		}
		// measure logs what the silos send in the ten seconds from an event.
		measure := func(name string, event func()) {
			sent := make([]int, n-1)
			for i := range sent {
				sent[i] = -c.HostOf(c.Silo(i)).Sent()
			}
			over := time.After(10 * time.Second)
			event()
			<-over
			for i := range sent {
				sent[i] += c.HostOf(c.Silo(i)).Sent()
			}
			slices.Sort(sent)
			t.Logf("%s: the median silo sent %d bytes, and the busiest %d", name, sent[len(sent)/2], slices.Max(sent))
		}
		under := func(event func()) func() {
			return func() {
				var happening sync.WaitGroup
				happening.Go(func() { time.Sleep(time.Second / 2); event() })
				readAll(Detour{})
				happening.Wait()
			}
		}
		readAll(Detour{})
		measure("calls alone", under(func() {}))

		var joined *granary.Silo
		measure("calls and a join", under(func() { joined = c.Add() }))
		check(t, c.Audit())
		lost := c.Silo(n - 1).Stats().Activations
		measure("calls and a crash", under(func() { c.Kill(c.Silo(n - 1)) }))
		readAll(Detour{})
		check(t, c.Audit())
		if got := w.activations(); got != grains+lost {
			t.Errorf("%d grains had %d activations, though the crash ended only %d", grains, got, lost)
		}

		// A grain activates where its entry is, which shows the joiner's share of those.
		readAll(Detour{Deactivate: true})
		readAll(Detour{})
		share := joined.Stats().Activations
		t.Logf("the silo that joined holds %d of %d entries", share, grains)
		if fair := grains / n; share < fair/5 || share > 3*fair {
			t.Errorf("want about %d", fair)
		}
	})
}
