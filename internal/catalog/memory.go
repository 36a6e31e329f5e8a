package catalog

import (
	"cmp"
	"math"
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
	// actedOn is the collection whose measurement was last acted on.
	actedOn  uint64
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
	for _, name := range []string{"/gc/heap/live:bytes", "/gc/cycles/total:gc-cycles", "/gc/gomemlimit:bytes", "/gc/gogc:percent"} {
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
	// The live heap is known only as of the last collection, and one that was
	// under way while shedding still counts what was shed.
	if live <= budget || cycle <= g.actedOn {
		return
	}
	g.shedding.Store(true)
	defer g.shedding.Store(false)
	shed := c.shed(1 - 0.8*budget/live)
	metrics.Read(g.samples)
	g.actedOn = g.samples[1].Value.Uint64()
	if shed > 0 {
		c.Logger.Debug("memory is short, so the coldest grains were deactivated", "grains", shed, "heap", int64(live), "budget", int64(budget))
	}
}

// shed deactivates the given share of the idle activations, coldest first.
func (c *Catalog) shed(share float64) (count int) {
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
	for _, cold := range idle[:int(math.Floor(share*float64(len(idle))))] {
		if cold.activation.Seat.DrainIdle(cold.lastUsed, func() { cold.activation.reason = LowMemory }) {
			count++
			pace.rest()
		}
	}
	return count
}
