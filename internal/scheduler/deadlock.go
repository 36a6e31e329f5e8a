package scheduler

import (
	"fmt"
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
// A request that keeps its turn while it waits holds up all who want that turn,
// whatever the admission rules say.
//
// Every gate of a cycle sends probes, but none passes a gate of higher rank, so
// exactly one call fails.

// A Probe says that the request it reaches waits for one call at the origin.
type Probe struct {
	// Origin is the id of the gate, and Ticket the number of the call there.
	Origin, Ticket uint64
	// Round is shared by the probes that one sweep sends from one gate.
	Round uint64
	// Path names the requests that the probe has visited, latest last.
	Path []string
}

// A Waiter is who waits for a call.
type Waiter interface {
	// Probe says that the call cannot end before the probe's own. It may take a
	// while, unless the waiter is a request's parent context, which stands for a
	// caller on another silo.
	Probe(p Probe)
}

// A holder is a request that waits for a call without having given up its turn:
// because the turn is pinned, or because a goroutine of its own made the call.
type holder struct {
	request *Request
	pinned  bool
}

type holderKey struct{}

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
	if q := g.queue; q != nil && now >= q.nextProbe && g.everySeat(func(s *Seat) bool { return s.anyOpen(hasCalled) }) {
		round := rand.Uint64()
		q.probed = map[uint64]*ticket{}
		for t := range tickets(g.waiting()...) {
			if t.counted && t.request.depth > 0 && now >= t.since.Add(SweepEvery) {
				q.probed[t.number] = t
				starts = append(starts, start{t.request, Probe{Origin: q.id, Ticket: t.number, Round: round}})
			}
		}
		const crowd = 100
		if len(starts) > crowd { // it is probed less often, but still well within a second
			q.nextProbe = now.Add(4 * SweepEvery)
		}
	}
	g.mu.Unlock()
	for _, s := range starts {
		s.request.probeCaller(s.probe.visit(s.request.nameAt(g)))
	}
}

func hasCalled(r *Request) bool { return r.called }

func (p Probe) visit(name string) Probe {
	if len(p.Path) >= maxPath {
		p.Path = append(slices.Clone(p.Path[:maxPath-2]), "…")
	}
	p.Path = append(slices.Clip(p.Path), name)
	return p
}

// awaited reports whether a request still waits for r.
func (r *Request) awaited() bool { return r.depth > 0 && (!r.leaves || r.parent.Err() == nil) }

func (r *Request) probeCaller(p Probe) {
	if !r.awaited() {
		return
	}
	if remote, ok := r.parent.(Waiter); ok { // or, quite as good, a local request itself
		remote.Probe(p)
	} else if h, ok := r.parent.Value(holderKey{}).(*holder); ok && h.request == requestOf(r.parent) {
		h.Probe(p)
	} else if caller := requestOf(r.parent); caller != nil {
		caller.Probe(p)
	}
}

// Probe implements [Waiter].
func (r *Request) Probe(p Probe) { r.probe(p, nobody) }

// Probe implements [Waiter].
func (h *holder) Probe(p Probe) {
	s := h.request.seat
	s.gate.mu.Lock()
	goroutine := s.holder
	wanted := s.running == h.request && s.nextTicket() != nil // somebody waits for nothing but the turn
	s.gate.mu.Unlock()
	if !wanted || !h.pinned && !s.gate.scheduler.awaitsGoroutines(goroutine) {
		goroutine = nobody
	}
	h.request.probe(p, goroutine)
}

// probe carries p through r. If stuck is not nobody, that goroutine keeps r's turn
// until the call that p came from has ended.
func (r *Request) probe(p Probe, stuck int64) {
	s, g := r.seat, r.seat.gate
	p = p.visit(r.Name())
	g.mu.Lock()
	open := s.isOpen(r) && s.phase != left
	keepsTurn := stuck != nobody && s.holder == stuck && s.running == r
	var waiting, resuming []*Request
	switch {
	case !open || g.queue == nil:
	case g.queue.id == p.Origin:
		g.closeCycle(r, keepsTurn, p)
	case g.queue.id < p.Origin:
		waiting = g.stalledBy(r, keepsTurn, p)
	}
	if open && keepsTurn && s.backlog != nil && g.scheduler.chase(g, p).firstTurn() {
		for t := range tickets(&s.backlog.inside) {
			if t.resumes && t.request != r {
				resuming = append(resuming, t.request)
			}
		}
	}
	g.mu.Unlock()
	if open {
		r.probeCaller(p)
	}
	for _, w := range waiting {
		w.probeCaller(p.visit(w.nameAt(g)))
	}
	for _, w := range resuming {
		w.Probe(p)
	}
}

// closeCycle fails the probe's call if r keeps it out.
func (g *Gate) closeCycle(r *Request, keepsTurn bool, p Probe) {
	t, s := g.queue.probed[p.Ticket], r.seat
	if t == nil {
		return
	}
	switch blocks := r.blocks(t); {
	case !blocks && !keepsTurn || !g.reached(r, p):
	case !blocks:
		g.breakCycle(t, p.Path, "; it keeps its turn meanwhile, in an Update or to wait for goroutines of its own")
	case s.phase == draining && t.request.mode == Interleaved && s.Err() == nil:
		t.line.remove(t) // an open request needs it after all
		t.passes = nil
		s.needBacklog().inside.push(t)
		s.pump()
	default:
		g.breakCycle(t, p.Path, "")
	}
}

func (g *Gate) breakCycle(t *ticket, path []string, advice string) {
	// The path runs backwards, from the call to the request that blocks it.
	names := slices.Clone(path)
	slices.Reverse(names)
	err := fmt.Errorf("%w: %s, which waits for the first%s", fault.ErrDeadlock, strings.Join(names, " → "), advice)
	g.scheduler.OnDeadlock(err) // first, so that whoever gets the error finds it counted
	g.reject(t, err)
	g.pumpAll()
}

// stalledBy returns the waiting calls that cannot run before r's wait is over, the
// first time that the probe's round proves it.
func (g *Gate) stalledBy(r *Request, keepsTurn bool, p Probe) (stalled []*Request) {
	c := g.scheduler.chase(g, p)
	harmless := !keepsTurn && r.mode == Interleaved && r.seat.phase == serving
	if harmless || c.passed || c.scanned[r] {
		return nil
	}
	c.scanned[r] = true
	for t := range tickets(g.waiting()...) {
		if t.counted && t.request.depth > 0 && (keepsTurn || r.blocks(t)) {
			stalled = append(stalled, t.request)
		}
	}
	if c.passed = len(stalled) > 0 && g.reached(r, p); !c.passed {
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

// blocks reports whether t cannot be admitted to r's seat until r has ended.
func (r *Request) blocks(t *ticket) bool {
	s, mode := r.seat, t.request.mode
	switch {
	case s.backlog != nil && t.line == &s.backlog.inside:
		return false
	case s.phase == draining:
		return mode != Interleaved || s.elders == 0 || s.Err() != nil
	case s.phase != serving:
		return true
	case r.mode == Interleaved || mode == Interleaved:
		return false
	}
	return r.mode == Exclusive || mode == Exclusive || s.writerAhead(t)
}

// writerAhead reports whether an exclusive call or tick waits in front of t.
func (s *Seat) writerAhead(t *ticket) bool {
	q := s.gate.queue
	for w := q.ordered.head; w != nil && q.writer == nil; w = w.next {
		if w.request.mode == Exclusive {
			q.writer = w
		}
	}
	first := q.writer
	if s.backlog != nil {
		first = earlier(first, s.backlog.ticks.ordered.head)
	}
	return earlier(first, t) != t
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
	for r.awaited() {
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
		if s != g.seats || g.maxSeats > 1 || !s.isOpen(r) || !r.blocks(t) ||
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
	// requests holds, for each seat, a request that blocks it.
	requests map[*Seat]*Request
	scanned  map[*Request]bool
	// The probes have gone on through the gate's queue, and its line for the turn.
	passed, passedTurn bool
}

func (c *chase) firstTurn() bool {
	first := !c.passedTurn
	c.passedTurn = true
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
		s.chases.recent[key] = &chase{requests: map[*Seat]*Request{}, scanned: map[*Request]bool{}}
	}
	return s.chases.recent[key]
}
