package scheduler

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/fault"
)

// Deadlocks are found by following waits backwards, which needs no bookkeeping
// on calls: a request already knows its caller, and a gate its queue.
//
// A sweep sends a probe from each call that has long waited at a gate, the
// origin. The probe goes to that call's caller, to the caller's caller, and so
// on; none of these can end before the origin's queue moves. If one of them
// keeps calls waiting at its own gate, those cannot end either, and the probe
// goes on to their callers. A probe that comes to a request which blocks its
// own call at the origin has proved a cycle: that call has waited all along, so
// every wait that the probe saw still stands. A slow call is never taken for a
// deadlock, because nothing here depends on how long anything takes.
//
// A pool's queue moves if any worker is free, so a probe passes a pool only
// when the probes of its round have reached a request in every seat.
//
// Every gate of a cycle sends probes, but none passes a gate of higher rank, so
// exactly one call fails.

// A Probe says that the request it reaches waits for one call at the origin.
type Probe struct {
	// Origin is the id of the gate, and Ticket the number of the call there.
	Origin, Ticket uint64
	// Round is shared by the probes that one sweep sends from one gate.
	Round uint64
	Rank  uint64
	// Path names the requests that the probe has visited, latest last.
	Path []string
}

// A Link is the parent context of a request whose caller is on another silo.
type Link interface {
	context.Context
	// Probe delivers p to the caller, by way of [Request.Probe]. It must not block.
	Probe(p Probe)
}

// maxPath bounds the names in a probe, and not the length of a cycle.
const maxPath = 32

// newRank puts pools above other gates: a cycle through a pool may be visible
// only from there.
func newRank(pool bool) uint64 {
	if pool {
		return 1<<62 | rand.Uint64()>>2
	}
	return rand.Uint64() >> 2
}

// suspect sends probes from the calls that may be part of a cycle.
func (g *Gate) suspect(now Instant) {
	type start struct {
		request *Request
		probe   Probe
	}
	var starts []start
	g.mu.Lock()
	if g.queue != nil && g.everySeat(func(s *Seat) bool { return s.anyOpen(func(r *Request) bool { return r.called }) }) {
		round, writer := rand.Uint64(), g.firstWriter()
		for t := range tickets(g.waiting()...) {
			if !t.counted || t.request.depth == 0 || now < t.since.Add(SweepEvery) {
				continue
			}
			p := Probe{Origin: g.queue.id, Ticket: t.number, Round: round, Rank: g.queue.id}
			if !g.everySeat(func(s *Seat) bool { return s.anyOpen(func(r *Request) bool { return r.blocks(t, writer) }) }) {
				// It waits only for a turn. No other gate can see such a cycle.
				p.Rank = math.MaxUint64
			}
			starts = append(starts, start{t.request, p})
		}
	}
	g.mu.Unlock()
	for _, s := range starts {
		s.request.probeCaller(s.probe.visit(s.request.nameAt(g)))
	}
}

func (p Probe) visit(name string) Probe {
	if len(p.Path) >= maxPath {
		p.Path = append(slices.Clone(p.Path[:maxPath-2]), "…")
	}
	p.Path = append(slices.Clip(p.Path), name)
	return p
}

func (r *Request) probeCaller(p Probe) {
	if r.depth == 0 {
		return
	}
	if link, ok := r.parent.(Link); ok {
		link.Probe(p)
	} else if caller := requestOf(r.parent); caller != nil {
		caller.Probe(p)
	}
}

// Probe tells an open request that it waits for the probe's call.
func (r *Request) Probe(p Probe) {
	g := r.seat.gate
	p = p.visit(r.Name())
	g.mu.Lock()
	open := r.seat.isOpen(r) && r.seat.phase != left
	var behind []*Request
	var forTurn *ticket
	switch {
	case !open || g.queue == nil:
	case g.queue.id == p.Origin:
		forTurn = g.closeCycle(r, p)
	case g.queue.id < p.Rank:
		behind = g.stalledBy(r, p)
	}
	holder := r.seat.holder
	g.mu.Unlock()
	if forTurn != nil && awaitsGoroutines(holder) {
		g.mu.Lock()
		if g.find(p.Ticket) == forTurn && r.seat.holder == holder {
			g.breakCycle(forTurn, p.Path, "; it holds its turn while it waits for goroutines of its own: use All, or wait inside Await")
		}
		g.mu.Unlock()
	}
	if open {
		r.probeCaller(p)
	}
	for _, waiting := range behind {
		waiting.probeCaller(p.visit(waiting.nameAt(g)))
	}
}

// closeCycle fails the probe's call if r keeps it out. If r merely holds the
// turn that the call needs, it returns the call's ticket instead.
func (g *Gate) closeCycle(r *Request, p Probe) *ticket {
	t, s := g.find(p.Ticket), r.seat
	switch {
	case t == nil:
	case r.blocks(t, g.firstWriter()):
		if !g.reached(r, p) {
			break
		}
		if s.phase == draining && t.request.mode == Interleaved && s.Err() == nil {
			t.line.remove(t) // an open request needs it after all
			t.passes = nil
			s.needBacklog().inside.push(t)
			s.pump()
			break
		}
		g.breakCycle(t, p.Path, "")
	case s.running == r && g.maxSeats == 1:
		return t
	}
	return nil
}

func (g *Gate) breakCycle(t *ticket, path []string, advice string) {
	// The path runs backwards, from the call to the request that blocks it.
	var names []string
	for _, name := range slices.Backward(path) {
		names = append(names, name)
	}
	err := fmt.Errorf("%w: %s, which waits for the first%s", fault.ErrDeadlock, strings.Join(names, " → "), advice)
	g.reject(t, err)
	g.pumpAll()
	g.scheduler.OnDeadlock(err)
}

// stalledBy returns the waiting calls that cannot run before r ends, the first
// time that the probe's round proves it.
func (g *Gate) stalledBy(r *Request, p Probe) (stalled []*Request) {
	writer := g.firstWriter()
	for t := range tickets(g.waiting()...) {
		if t.counted && t.request.depth > 0 && r.blocks(t, writer) {
			stalled = append(stalled, t.request)
		}
	}
	if len(stalled) == 0 || !g.reached(r, p) || !g.scheduler.chase(g, p).firstPass() {
		return nil
	}
	return stalled
}

// reached notes that p's round has come to r, and reports whether it has now
// come to an open request in every seat.
func (g *Gate) reached(r *Request, p Probe) bool {
	c := g.scheduler.chase(g, p)
	c.requests[r.seat] = r
	return g.everySeat(func(s *Seat) bool { return c.requests[s] != nil && s.isOpen(c.requests[s]) })
}

// blocks reports whether t cannot have r's seat until r's present wait is over.
// Writer is the number of the first exclusive ticket at the gate.
func (r *Request) blocks(t *ticket, writer uint64) bool {
	s, mode := r.seat, t.request.mode
	switch {
	case s.pinned && s.running == r:
		return true
	case s.backlog != nil && t.line == &s.backlog.inside:
		return false
	case s.phase == draining:
		return mode != Interleaved || s.elders == 0 || s.Err() != nil
	case s.phase != serving:
		return true
	case r.mode == Interleaved || mode == Interleaved:
		return false
	}
	return r.mode == Exclusive || writer <= t.number
}

func (g *Gate) firstWriter() uint64 {
	first := uint64(math.MaxUint64)
	for t := range tickets(&g.queue.ordered) {
		if t.request.mode == Exclusive {
			first = t.number
			break
		}
	}
	if s := g.seats; g.maxSeats == 1 && s != nil && s.backlog != nil && s.backlog.ticks.ordered.head != nil {
		first = min(first, s.backlog.ticks.ordered.head.number)
	}
	return first
}

func (g *Gate) find(number uint64) *ticket {
	for t := range tickets(g.waiting()...) {
		if t.number == number {
			return t
		}
	}
	return nil
}

func (g *Gate) everySeat(match func(*Seat) bool) bool {
	for s := g.seats; s != nil; s = s.next {
		if !match(s) {
			return false
		}
	}
	return g.seats != nil
}

// ancestors returns the requests of this process that wait for r, nearest first.
func (r *Request) ancestors() (chain []*Request) {
	for r.depth > 0 {
		if r = requestOf(r.parent); r == nil {
			break
		}
		chain = append(chain, r)
	}
	return chain
}

// failIfOwnAncestorBlocks finds the commonest cycle without waiting for a probe.
func (g *Gate) failIfOwnAncestorBlocks(t *ticket, ancestors []*Request) {
	for i, r := range ancestors {
		if r.watch.Load() == ended {
			return // those above it no longer wait for t
		}
		s := r.seat
		if s != g.seats || g.maxSeats > 1 || !s.isOpen(r) || !r.blocks(t, g.firstWriter()) ||
			s.phase == draining && t.request.mode == Interleaved {
			continue
		}
		p := Probe{}.visit(t.request.nameAt(g))
		for _, r := range ancestors[:i+1] {
			p = p.visit(r.Name())
		}
		g.breakCycle(t, p.Path, "")
		return
	}
}

// A chase is what one round of probes has found at one gate. The gate's lock
// guards it.
type chase struct {
	requests map[*Seat]*Request
	passed   bool
}

func (c *chase) firstPass() bool {
	first := !c.passed
	c.passed = true
	return first
}

type chaseKey struct {
	gate  *Gate
	round uint64
}

// chases remembers each chase for between one and two of chaseMemory.
type chases struct {
	recent, older map[chaseKey]*chase
	aged          Instant
}

const chaseMemory = time.Second

func (c *chases) age(now Instant) {
	if now >= c.aged.Add(chaseMemory) {
		c.recent, c.older, c.aged = nil, c.recent, now
	}
}

func (s *Scheduler) chase(g *Gate, p Probe) *chase {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := chaseKey{g, p.Round}
	if c := s.chases.older[key]; c != nil {
		return c
	}
	if s.chases.recent == nil {
		s.chases.recent = map[chaseKey]*chase{}
	}
	if s.chases.recent[key] == nil {
		s.chases.recent[key] = &chase{requests: map[*Seat]*Request{}}
	}
	return s.chases.recent[key]
}
