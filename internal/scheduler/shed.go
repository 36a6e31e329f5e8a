package scheduler

import (
	"fmt"
	"sync"
	"time"

	"github.com/granary/granary/internal/fault"
)

// Under lasting overload a line grows until every call reaches its turn just as its time
// runs out, and all the work is for callers who have left. So a call with less than a
// quarter of its time left gives way, but only to many others, some of them much newer.
// Calls that came together keep all their time. So do those that waited through one stall,
// such as a slow method, an activation or an outage, if the line then clears quickly.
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
	g, s, newer := r.seat.gate, r.seat.gate.scheduler, arrived+margin
	if Instant(s.arrived.Load()) > newer && s.Pool.Queued() >= crowdedPool && s.late.lasts(now, margin) {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	q := g.queue
	return q != nil && q.calls >= crowdedGate && q.latest > newer && q.late.lasts(now, margin)
}

// A lateSpell is a time during which calls keep starting late in front of a crowd.
type lateSpell struct {
	mu           sync.Mutex
	since, until Instant
}

// lasts notes such a call, and reports whether the spell has gone on for half its margin.
// No wait grows faster than the clock, so until then calls still have the other half.
func (l *lateSpell) lasts(now, margin Instant) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now > l.until {
		l.since = now
	}
	l.until = max(l.until, now+2*margin)
	return now-l.since >= margin/2
}
