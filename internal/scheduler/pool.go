package scheduler

import "time"

// A worker that is reserved for a parked goroutine stands idle until that one is
// scheduled. New callers then park behind it, and the line never drains: every
// call costs a switch of goroutines. So a pool, which promises no order among
// its workers, first only summons the goroutine at the front. Until that comes,
// callers that are running anyway may take the free worker. Nobody is passed
// after having waited for passingTime, or after answering a summons.
const passingTime = time.Millisecond

// summon wakes t's goroutine in place of admitting it, if t may still be passed,
// and reports whether the seat is to stay free.
func (g *Gate) summon(t *ticket) bool {
	q := g.queue
	if g.maxSeats == 1 || t.task != nil || t.line != &q.ordered || t.answered || q.latest > t.since.Add(passingTime) {
		return false
	}
	if !t.summoned {
		t.summoned, q.summoned = true, t
		t.wake <- false
	}
	return true
}

// answer is what a summoned goroutine does.
func (g *Gate) answer(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.answered = true; t.line != nil {
		g.queue.summoned = nil
		g.pumpAll()
	}
}

// passable reports whether a new call may go before those that wait.
func (q *queue) passable(now Instant) bool {
	return q.calls == 0 || q.summoned != nil && now <= q.summoned.since.Add(passingTime)
}
