package balance

import (
	"context"
	"maps"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/placement"
)

// A report is what a silo tells a peer that asks. Nothing is broadcast, so a
// cluster that never asks pays nothing, and one that does pays by its placements
// and not by its size.
type report struct {
	Load placement.Load
	// Busy counts the recently used grains of each type that is rebalanced.
	Busy map[string]int
}

const (
	reportLife = time.Second
	// reportTimeout keeps a silent peer from holding up an activation for long.
	reportTimeout = 250 * time.Millisecond
)

type gauges struct {
	mu    sync.Mutex
	peers map[ident.SiloID]*gauge
	cpu   float64
	busy  map[string]int
}

type gauge struct {
	asked time.Time
	// ready is closed when report is set.
	ready  chan struct{}
	report report
	placed int
}

func (g *gauges) placedOn(silo ident.SiloID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if peer := g.peers[silo]; peer != nil {
		peer.placed++
	}
}

// report returns a silo's figures, asking for them at most once in reportLife.
func (b *Balancer) report(silo ident.SiloID) report {
	if silo == b.Self {
		return b.ownReport()
	}
	g := &b.gauges
	g.mu.Lock()
	peer := g.peers[silo]
	stale := peer == nil || time.Since(peer.asked) > reportLife
	if stale {
		if g.peers == nil {
			g.peers = map[ident.SiloID]*gauge{}
		}
		peer = &gauge{asked: time.Now(), ready: make(chan struct{})}
		g.peers[silo] = peer
	}
	placed := peer.placed
	g.mu.Unlock()
	if stale {
		ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
		answer, _ := b.call(ctx, silo, request{Report: true}) // no figures are zeros
		cancel()
		peer.report = answer.Report
		close(peer.ready)
	}
	<-peer.ready
	r := peer.report
	r.Load.Activations += placed
	return r
}

func (b *Balancer) ownReport() report {
	b.gauges.mu.Lock()
	defer b.gauges.mu.Unlock()
	return report{Busy: maps.Clone(b.gauges.busy), Load: placement.Load{
		Activations: b.Catalog.Activations(), WaitingCalls: b.Catalog.Scheduler.Waiting(),
		CPU: b.gauges.cpu, Memory: b.Catalog.MemoryUsed(),
	}}
}

// Sample updates this silo's CPU figure. It is called several times a second.
func (b *Balancer) Sample() {
	samples := [...]metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}, {Name: "/sched/gomaxprocs:threads"},
	}
	metrics.Read(samples[:])
	// One of those that are running is this one.
	wanting := max(float64(samples[0].Value.Uint64()+samples[1].Value.Uint64())-1, 0)
	g := &b.gauges
	g.mu.Lock()
	defer g.mu.Unlock()
	const weight = 0.1
	g.cpu += weight * (wanting/float64(samples[2].Value.Uint64()) - g.cpu)
	maps.DeleteFunc(g.peers, func(_ ident.SiloID, peer *gauge) bool { return time.Since(peer.asked) > reportLife })
}
