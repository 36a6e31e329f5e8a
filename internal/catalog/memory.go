package catalog

import (
	"cmp"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/granary/granary/internal/scheduler"
)

// A memoryGuard sheds the coldest activations when the live heap nears its limit.
type memoryGuard struct {
	// container is the cgroup's limit in bytes, or 0.
	container uint64
	// turn is held by whoever is checking. It is a channel because new
	// activations wait on it, which slows a flood to the speed of shedding.
	turn    chan struct{}
	samples []metrics.Sample
	// room is how many activations fit, going by the collection numbered cycle.
	room     float64
	cycle    uint64
	shedding atomic.Bool
	// used is the live heap in thousandths of the budget.
	used atomic.Int64
}

var containerLimit = sync.OnceValue(func() uint64 {
	limit, _ := memlimit.FromCgroup() // outside a container there is none
	return limit
})

func (g *memoryGuard) init() {
	g.container, g.turn = containerLimit(), make(chan struct{}, 1)
	for _, name := range []string{
		"/gc/heap/live:bytes", "/gc/cycles/total:gc-cycles", "/gc/gomemlimit:bytes", "/gc/gogc:percent",
		"/memory/classes/heap/objects:bytes",
	} {
		g.samples = append(g.samples, metrics.Sample{Name: name})
	}
}

// heapBudget returns the live heap above which activations are shed.
func heapBudget(goLimit, container, gcPercent uint64) float64 {
	// Under GOMEMLIMIT the collector works harder as the heap nears the limit,
	// and needs some room to do it in.
	budget := 0.7 * float64(goLimit)
	if container > 0 && container < goLimit {
		// The collector knows nothing of this limit, and lets the heap grow by GOGC.
		budget = 0.8 * float64(container) / (1 + float64(min(gcPercent, 400))/100)
	}
	return budget
}

// MemoryUsed returns the live heap as a share of the size at which grains are shed.
func (c *Catalog) MemoryUsed() float64 { return float64(c.memory.used.Load()) / 1000 }

// relieveMemory is called before each activation. The periodic check alone would
// be too late for a flood of large grains.
func (c *Catalog) relieveMemory() {
	const every = 32
	if c.memory.shedding.Load() || c.begun.Load()%every == 0 {
		c.checkMemory()
	}
}

func (c *Catalog) checkMemory() {
	g := &c.memory
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	metrics.Read(g.samples)
	live, cycle := float64(g.samples[0].Value.Uint64()), g.samples[1].Value.Uint64()
	budget := heapBudget(g.samples[2].Value.Uint64(), g.container, g.samples[3].Value.Uint64())
	g.used.Store(int64(1000 * live / max(budget, 1)))
	// The live heap is known only as of the last collection, and a flood can double
	// it before the next. So the count of activations stands in for it, as long as
	// the heap with its garbage bears that out.
	count := float64(int64(c.Activations()) - c.ending.Load())
	if cycle != g.cycle {
		g.cycle, g.room = cycle, max(count, 1)*budget/max(live, 1)
	}
	if count <= g.room || float64(g.samples[4].Value.Uint64()) <= budget {
		return
	}
	g.shedding.Store(true)
	defer g.shedding.Store(false)
	shed := c.shed(int(count - 0.8*g.room))
	g.room = max(g.room, 1.1*(count-float64(shed))) // those that are busy are not worth another walk yet
	if shed > 0 {
		c.Logger.Debug("memory is short, so the coldest grains were deactivated", "grains", shed, "heap", int64(live), "budget", int64(budget))
	}
}

// shed deactivates up to most idle activations, coldest first. It spares the
// warmest eighth, which would only come straight back.
func (c *Catalog) shed(most int) (count int) {
	type candidate struct {
		activation     *Activation
		lastUsed, rank scheduler.Instant
	}
	var idle []candidate
	for a := range activations(c.tables...) {
		if since, ok := a.Seat.IdleSince(); ok {
			idle = append(idle, candidate{a, since, max(since, a.keepUntil())})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) })
	var pace pacer
	for _, cold := range idle[:min(most, len(idle)*7/8)] {
		if cold.activation.Seat.DrainIdle(cold.lastUsed, func() { cold.activation.reason = LowMemory }) {
			count++
			pace.rest()
		}
	}
	return count
}
