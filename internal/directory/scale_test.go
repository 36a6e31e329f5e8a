package directory

import (
	"context"
	"flag"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"unsafe"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

var entries = flag.Int("entries", 10_000, "how many entries with 1 KiB keys TestHundredSilos moves")

// traffic counts what crosses the network.
type traffic struct {
	mu       sync.Mutex
	requests map[*node]int
	records  int
	scans    int
}

func measure(c *cluster, event func()) *traffic {
	tr := &traffic{requests: map[*node]int{}}
	c.route(func(m message) ([]byte, error) {
		answer, err := m.deliver()
		r, _ := codec.Unmarshal[reply](answer)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.requests[m.from]++
		tr.requests[m.to]++
		tr.records += len(r.Records)
		if m.Scan != nil {
			tr.scans++
		}
		return answer, err
	})
	event()
	c.audit()
	return tr
}

func (tr *traffic) busiest() (most int) {
	for _, n := range tr.requests {
		most = max(most, n)
	}
	return most
}

func TestHundredSilos(t *testing.T) {
	const silos = 100
	simulate(t, 0, func(c *cluster) {
		for range silos {
			c.join()
		}
		c.audit()
		c.populate(*entries, 1010)
		for _, e := range []struct {
			name     string
			event    func()
			handOff  bool
			requests int
		}{
			{"join", func() { c.join() }, true, 3 * pointsPerMember},
			{"drain", func() { c.drain(c.nodes[1]) }, true, 3 * pointsPerMember},
			{"crash", func() { c.evict(c.nodes[2]) }, false, silos + pointsPerMember},
		} {
			tr := measure(c, e.event)
			c.t.Logf("%s: %d entries moved, %d requests at the busiest silo", e.name, tr.records, tr.busiest())
			if fair := *entries / silos; tr.records < fair/2 || tr.records > 2*fair {
				c.t.Errorf("a %s moved %d entries; want about %d", e.name, tr.records, fair)
			}
			if tr.busiest() > e.requests || e.handOff != (tr.scans == 0) {
				c.t.Errorf("a %s took %d scans, and %d requests at one silo", e.name, tr.scans, tr.busiest())
			}
		}
	})
}

func TestRecoveryInPiecesSharesWalks(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		host := c.nodes[0]
		c.populate(16_000, 1010)
		for range 6 {
			c.join()
		}
		c.audit()
		var pieces atomic.Int32
		c.route(func(m message) ([]byte, error) {
			if m.More != nil {
				pieces.Add(1)
			}
			return m.deliver()
		})
		host.walks = 0
		c.change(slices.Clone)
		c.change(slices.Clone)
		c.audit()
		if host.walks > 2 || pieces.Load() < 6 || len(host.scanner.kept) != 0 {
			c.t.Errorf("%d walks for %d later pieces, and %d reports kept", host.walks, pieces.Load(), len(host.scanner.kept))
		}
	})
}

func TestRecoveryStartsOverWhenItsReportIsGone(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.populate(6000, 1010)
		var lost atomic.Bool
		c.route(func(m message) ([]byte, error) {
			answer, err := m.deliver()
			if r, _ := codec.Unmarshal[reply](answer); m.More != nil && r.Last && lost.CompareAndSwap(false, true) {
				return nil, errNetwork
			}
			return answer, err
		})
		c.join()
		c.change(slices.Clone)
		c.audit()
		if !lost.Load() {
			c.t.Error("no last piece was lost")
		}
	})
}

func TestRequestsToOneOwnerAreBatched(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		var batches atomic.Int32
		release := c.hold(func(message) bool { batches.Add(1); return true })
		for i := range 200 {
			c.tasks.Go(func() { c.nodes[0].expect(grain(i), c.nodes[0]) })
		}
		synctest.Wait()
		release()
		if batches.Load() > 2 {
			c.t.Errorf("%d batches; want 2 at most", batches.Load())
		}
		c.audit()
	})
}

// alone returns the settled directory of a cluster of one.
func alone(tb testing.TB) *Directory {
	d := New(Config{Self: siloID(0), Claims: func(func(ident.GrainID, *Claim) bool) {}})
	tb.Cleanup(d.Close)
	d.OnView(&membership.View{Number: 1, Members: members(0)})
	if err := d.Settle(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	return d
}

func grains(count int) []ident.GrainID {
	ids := make([]ident.GrainID, count)
	for i := range ids {
		ids[i] = grain(i)
	}
	return ids
}

func TestLocalOperationsDoNotAllocate(t *testing.T) {
	d, id, ctx := alone(t), grain(1), context.Background()
	var claim Claim
	allocs := testing.AllocsPerRun(100, func() {
		host, _ := d.Register(ctx, id, &claim)
		if found, _ := d.Lookup(ctx, id); host != d.self || found != host || d.Owner(id) != host {
			t.Fatal("the grain is not here")
		}
		d.Unregister(id, &claim)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestEntrySize(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	d, ids := alone(t), grains(100_000)
	var claim Claim
	before := heap()
	for _, id := range ids {
		if _, err := d.Register(t.Context(), id, &claim); err != nil {
			t.Fatal(err)
		}
	}
	each := (heap() - before) / len(ids)
	t.Logf("%d bytes an entry", each)
	count := 0
	for range d.Entries() {
		count++
	}
	if each > 100 || unsafe.Sizeof(claim) > 16 || count != len(ids) {
		t.Errorf("%d entries of %d bytes, with claims of %d", count, each, unsafe.Sizeof(claim))
	}
	runtime.KeepAlive(ids)
}

func BenchmarkRegisterNewGrain(b *testing.B) {
	d, ids, claims, ctx := alone(b), grains(b.N), make([]Claim, b.N), b.Context()
	b.ReportAllocs()
	b.ResetTimer()
	for i, id := range ids {
		if _, err := d.Register(ctx, id, &claims[i]); err != nil {
			b.Fatal(err)
		}
	}
}
