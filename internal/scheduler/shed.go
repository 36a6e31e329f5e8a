package scheduler

import (
	"fmt"
	"time"

	"github.com/granary/granary/internal/fault"
)

// Under lasting overload a line grows until every call reaches its turn just as its time
// runs out, and all the work is for callers who have left. So a call with less than a
// quarter of its time left gives way, but only to many others, some of them much newer.
// Calls that came together, or that waited behind one slow method, keep all their time.
const (
	// longestMargin bounds that quarter.
	longestMargin = Instant(time.Second)
	// How many must be waiting: for the grain, or for a core.
	crowdedGate, crowdedPool = 8, 64
)

var errShed = fmt.Errorf("%w: it had waited until little of its time was left, and gave way to newer calls", fault.ErrOverloaded)

// noteArrival seldom writes, since every submitted call comes here.
func (s *Scheduler) noteArrival(now Instant) {
	if last := Instant(s.arrived.Load()); now > last.Add(time.Millisecond) {
		s.arrived.Store(int64(now))
	}
}

// givesWay reports whether a call that has just got its turn is to be refused.
func (r *Request) givesWay(arrived, now Instant) bool {
	margin := min((r.deadline-arrived)/4, longestMargin)
	if r.deadline-now >= margin {
		return false
	}
	g, newer := r.seat.gate, arrived+margin
	if Instant(g.scheduler.arrived.Load()) > newer && g.scheduler.Pool.Queued() >= crowdedPool {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queue != nil && g.queue.calls >= crowdedGate && g.queue.latest > newer
}
