package faults

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

var loadSilos = flag.Int("load", 0, "how many silos TestLoad counts the load of; 0 skips it")

// window outlasts an eviction, and is a whole number of every period at rest.
const window = 30 * time.Second

// A tally is a silo's load on the store and the network, by the names in columns.
type tally [8]int

var columns = [len(tally{})]string{"reads", "scans", "commits", "records", "store bytes", "dials", "messages", "bytes sent"}

func (a tally) plus(times int, b tally) tally {
	for i := range a {
		a[i] += times * b[i]
	}
	return a
}

// A meter counts the load of a cluster's silos, stopped ones included.
type meter struct {
	*simcluster.Cluster
	silos []*granary.Silo
}

// metered gives fn a cluster that has come to rest.
func metered(t *testing.T, silos int, fn func(*testing.T, *meter)) {
	t.Helper()
	watch(t, 1, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		m := &meter{c, []*granary.Silo{c.Silo(0)}}
		for len(m.silos) < silos {
			time.Sleep(time.Second / 2 / time.Duration(silos)) // so that they do not beat in step
			m.silos = append(m.silos, c.Add())
		}
		time.Sleep(window + time.Second/4)
		fn(t, m)
	})
}

func (m *meter) read() (tallies []tally) {
	synctest.Wait()
	for _, s := range m.silos {
		l, n := m.StoreOf(s).Load(), m.HostOf(s).Traffic()
		tallies = append(tallies, tally{l.Reads, l.Scans, l.Commits, l.Records, l.Bytes, n.Dials, n.Writes, n.Bytes})
	}
	return tallies
}

// during returns each silo's load in the window that event opens.
func (m *meter) during(event func()) []tally {
	before := m.read()
	over := time.After(window)
	event()
	<-over
	return minus(m.read(), before)
}

// minus takes b from a, which may have more silos.
func minus(a, b []tally) []tally {
	for i := range b {
		a[i] = a[i].plus(-1, b[i])
	}
	return a
}

func total(tallies []tally) (sum tally) {
	for _, own := range tallies {
		sum = sum.plus(1, own)
	}
	return sum
}

// most returns the highest count in each column.
func most(tallies []tally) (highest tally) {
	for _, own := range tallies {
		for i := range highest {
			highest[i] = max(highest[i], own[i])
		}
	}
	return highest
}

// lag gives the store and the network a latency. Without one, the first silo to
// act is done before its rivals begin, and the counts miss their races.
func (m *meter) lag() {
	m.Network().SetDelay(time.Millisecond)
	for _, s := range m.silos {
		m.StoreOf(s).SetDelay(2 * time.Millisecond)
	}
}

func TestIdleLoadOfASiloDoesNotGrowWithTheCluster(t *testing.T) {
	busiest := func(silos int) (load tally) {
		metered(t, silos, func(_ *testing.T, m *meter) { load = most(m.during(func() {})) })
		return load
	}
	small, large := busiest(5), busiest(20)
	if small == (tally{}) {
		t.Fatal("nothing was counted")
	}
	for i, name := range columns {
		// Longer names and numbers take a few more bytes.
		if large[i] > small[i]+small[i]/10 {
			t.Errorf("%s: %d for one of 5 idle silos, and %d for one of 20", name, small[i], large[i])
		}
	}
}

// TestLoad prints the counts of docs/scaling.md.
func TestLoad(t *testing.T) {
	n := *loadSilos
	if n == 0 {
		t.Skip("-load gives the number of silos")
	}
	if n < 5 {
		t.Fatalf("-load is %d; it takes 5 silos for each to have three neighbours after a crash", n)
	}
	metered(t, n, func(t *testing.T, m *meter) {
		show := func(name string, counts tally, per float64) {
			var line strings.Builder
			for i, count := range counts {
				fmt.Fprintf(&line, " %s %.1f,", columns[i], float64(count)/per)
			}
			t.Logf("%s:%s", name, strings.TrimSuffix(line.String(), ","))
		}
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		var connections []int
		for _, s := range m.silos {
			connections = append(connections, m.HostOf(s).Connections())
		}
		t.Logf("a silo has %d to %d connections, %d goroutines and %d KiB of heap and stacks", slices.Min(connections),
			slices.Max(connections), runtime.NumGoroutine()/n, int(memory.HeapAlloc+memory.StackInuse)/n>>10)

		m.lag()
		show("idle, all silos, each second", total(m.during(func() {})), window.Seconds())
		// An event is charged what its window has beyond the next one, at rest.
		measure := func(name string, event func()) {
			extra := minus(m.during(event), m.during(func() {}))
			show(name+", all silos", total(extra), 1)
			show(name+", the busiest", most(extra), 1)
		}
		join := func() { m.silos = append(m.silos, m.Add()); m.lag() }
		measure("join", join)
		measure("stop", func() { m.Stop(m.silos[1]) })
		m.during(join) // back to n silos
		measure("crash", func() { m.Kill(m.silos[2]) })
		check(t, m.Audit())
	})
}
