package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/petermattis/goid"

	"github.com/granary/granary/internal/fault"
)

// A Host runs the grains of one type. Its methods are called under a gate's lock,
// but for Name and Crash, and must not block.
type Host interface {
	// Name names the gate's grain.
	Name(g *Gate) string
	// Grow returns a new seat, which it has started to bring into service, or
	// nil if there is to be no new seat now. First says that there is no other.
	Grow(g *Gate, first bool) *Seat
	// Vacated is called when the gate has no seat and gets none. It returns the
	// error with which the gate closes, or nil to keep it open.
	Vacated(g *Gate) error
	// Drained says that the seat admits nothing more and nothing is open. The host
	// then runs its last hook and calls [Seat.Leave].
	Drained(s *Seat)
	// Crash discards r's activation because its code panicked with the recovered
	// value, or called runtime.Goexit if that is nil.
	Crash(r *Request, recovered any)
}

// Rules are what the gates of one grain type share, which keeps a gate small.
type Rules struct {
	scheduler *Scheduler
	host      Host
	maxSeats  int32
}

// NewRules returns the rules for gates that have up to maxSeats seats.
func (s *Scheduler) NewRules(host Host, maxSeats int) *Rules { return &Rules{s, host, int32(maxSeats)} }

// Host returns the host that the rules were made with.
func (r *Rules) Host() Host { return r.host }

// A Gate admits the calls of one grain to its seats: one for an ordinary grain,
// several for a pool of workers. It outlives them, so the calls that wait while
// an activation ends go to its successor, in order.
//
// One lock guards the gate, its seats and their open requests. Nothing waits
// while holding it.
type Gate struct {
	mu sync.Mutex
	*Rules
	// seats is a list, oldest first. Calls take the first that is free, so the
	// last ones fall idle.
	seats *Seat
	queue *queue
	// issued is the number of the last ticket.
	issued uint64
	closed bool
}

// A queue exists from when a call first has to wait until a sweep finds none.
type queue struct {
	lines
	calls, bytes int
	// oneWay counts those of the calls that nobody can be told to repeat.
	oneWay int
	// id is random. It names the gate to other silos, and ranks it.
	id uint64
	// probed holds, by number, the tickets that probes were sent from.
	probed    map[uint64]*ticket
	nextProbe Instant
	// writer is the first exclusive ticket, if it has been looked for.
	writer *ticket
	// summoned is the ticket whose goroutine is on its way; see passingTime.
	summoned *ticket
	// latest is when the last call joined.
	latest Instant
	late   lateSpell
}

// ErrClosed is the cause given to calls that come to a gate after it closed.
var ErrClosed = errors.New("the activation has ended")

// Init prepares a gate, which gets its first seat with its first call.
func (g *Gate) Init(rules *Rules) { g.Rules = rules }

// Enter waits until r, which [Outgoing.Hand] has prepared, is open and the calling
// goroutine has the turn. The caller then runs the method and calls [Request.Exit]. An
// error is the reason why r did not run. Bytes is the size of its arguments.
func (g *Gate) Enter(r *Request, out *Outgoing, bytes int) error {
	goroutine := goid.Get()
	g.mu.Lock()
	if seat := g.freeSeat(r.mode, out.At); seat != nil {
		seat.admit(r, goroutine, out.At)
		g.mu.Unlock()
		if g.scheduler.Lease.Holds(out.Now) {
			return nil
		}
		return r.check(out.At)
	}
	return g.wait(r, out.At, goroutine, bytes)
}

// wait is the rest of Enter. It releases the lock.
func (g *Gate) wait(r *Request, at Instant, goroutine int64, bytes int) error {
	s := g.scheduler
	t := s.tickets.Get().(*ticket)
	*t = ticket{request: r, since: at, bytes: bytes, goroutine: goroutine, wake: t.wake}
	g.join(t)
	g.mu.Unlock()

	for done := r.parent.Done(); ; {
		var over bool
		if done == nil {
			over = <-t.wake
		} else {
			select {
			case over = <-t.wake:
			case <-done:
				g.withdraw(t, Why(r.parent))
				done = nil
				continue
			}
		}
		if over {
			break
		}
		g.answer(t)
	}
	err := t.err
	t.request = nil
	s.tickets.Put(t)
	if err != nil {
		return err
	}
	return r.check(at)
}

// A Place is that of a submitted request in line.
type Place struct{ ticket *ticket }

// AtOnce reports whether the request was admitted without joining the line.
func (p Place) AtOnce() bool { return p.ticket == nil }

// Submit admits r in its turn, without waiting for that. If that is at once, it
// leaves the running of task to its caller.
func (g *Gate) Submit(r *Request, now Instant, bytes int, task Task) (p Place) {
	g.scheduler.noteArrival(now)
	g.mu.Lock()
	if seat := g.freeSeat(r.mode, now); seat != nil && g.scheduler.hasRoom(bytes) {
		seat.admit(r, handedOver, now)
		seat.charge(bytes)
	} else {
		p.ticket = &ticket{request: r, since: now, bytes: bytes, task: task, oneWay: isOneWay(task)}
		g.join(p.ticket)
	}
	g.mu.Unlock()
	return p
}

// Withdraw rejects a submitted request, unless it has been admitted or rejected.
func (g *Gate) Withdraw(p Place, cause error) {
	if p.ticket != nil {
		g.withdraw(p.ticket, cause)
	}
}

// freeSeat returns a seat that a new call can take without passing anyone.
func (g *Gate) freeSeat(mode Mode, now Instant) *Seat {
	if g.queue != nil && !g.queue.passable(now) {
		return nil
	}
	for s := g.seats; s != nil; s = s.next {
		if s.holder == nobody && s.phase == serving && s.admits(mode) &&
			(s.backlog == nil || s.backlog.ticks.empty()) {
			return s
		}
	}
	return nil
}

// join puts a call's ticket in line, or rejects it.
func (g *Gate) join(t *ticket) {
	var ancestors []*Request
	if t.request.depth > 0 {
		// Contexts are the user's code, so they are not read under the lock.
		g.mu.Unlock()
		t.passes, ancestors = ChainOf(t.request.parent).Passes, t.request.ancestors()
		g.mu.Lock()
	}
	if g.closed {
		g.reject(t, ErrClosed)
		return
	}
	if err := g.count(t); err != nil {
		g.reject(t, err)
		return
	}
	line := g.queue.of(t.request.mode)
	for s := g.seats; s != nil; s = s.next {
		if s.honours(t.passes) {
			line = &s.backlog.inside
		}
	}
	g.push(line, t)
	g.pumpAll()
	if t.line == g.queue.of(t.request.mode) {
		g.failIfOwnAncestorBlocks(t, ancestors)
	}
}

func (g *Gate) push(l *line, t *ticket) {
	g.issued++
	t.number = g.issued
	l.push(t)
}

// count charges a waiting call to the limits of its grain and its silo.
func (g *Gate) count(t *ticket) error {
	s := g.scheduler
	if g.queue == nil {
		g.queue = &queue{id: newRank(g.maxSeats > 1)}
		s.crowded.Mine().add(g)
	}
	q, limits := g.queue, &s.Limits
	q.latest = t.since
	q.calls++
	q.bytes += t.bytes
	if t.oneWay {
		q.oneWay++
	}
	calls, bytes := s.waitingCalls.Add(1), s.waitingBytes.Add(int64(t.bytes))
	t.counted = true
	// The last eighth of the silo's room is kept for grains that have no line, so
	// that a few flooded grains cannot keep their neighbours from activating.
	siloCalls, siloBytes := int64(limits.SiloCalls), int64(limits.SiloBytes)
	if q.calls > 1 {
		siloCalls, siloBytes = siloCalls-siloCalls/8, siloBytes-siloBytes/8
	}
	switch {
	case q.calls > limits.GrainCalls:
		return overloaded("calls are waiting for the grain", limits.GrainCalls, "GrainCalls")
	case q.calls > 1 && q.bytes > limits.GrainBytes:
		return overloaded("bytes are waiting for the grain", limits.GrainBytes, "GrainBytes")
	case calls > siloCalls:
		return overloaded("calls are waiting on its silo", limits.SiloCalls, "SiloCalls")
	case bytes > int64(t.bytes) && bytes > siloBytes:
		return overloaded("bytes are waiting on its silo", limits.SiloBytes, "SiloBytes")
	}
	return nil
}

func overloaded(what string, limit int, setting string) error {
	return fmt.Errorf("%w: too many %s; the limit is %d (Limits.%s)", fault.ErrOverloaded, what, limit, setting)
}

// take removes t from its line and from the counts.
func (g *Gate) take(t *ticket) {
	if t.line != nil {
		t.line.remove(t)
	}
	if t.counted {
		t.counted = false
		if g.queue.probed != nil {
			delete(g.queue.probed, t.number)
		}
		if g.queue.writer == t {
			g.queue.writer = nil
		}
		if g.queue.summoned == t {
			g.queue.summoned = nil
		}
		if t.oneWay {
			g.queue.oneWay--
		}
		g.queue.calls--
		g.queue.bytes -= t.bytes
		g.scheduler.waitingCalls.Add(-1)
		g.scheduler.waitingBytes.Add(-int64(t.bytes))
	}
}

func (g *Gate) reject(t *ticket, cause error) {
	g.take(t)
	if t.task != nil {
		t.task.Reject(cause)
		return
	}
	t.err = cause
	t.wake <- true
}

// withdraw rejects t unless it has been served meanwhile.
func (g *Gate) withdraw(t *ticket, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.line != nil {
		g.reject(t, cause)
		g.pumpAll() // a writer that leaves lets the readers behind it in
	}
}

// waiting returns the lines that may hold calls.
func (g *Gate) waiting() []*line {
	if g.queue == nil {
		return nil
	}
	all := []*line{&g.queue.ordered, &g.queue.interleaved}
	for s := g.seats; s != nil; s = s.next {
		if s.backlog != nil {
			all = append(all, &s.backlog.inside)
		}
	}
	return all
}

func (g *Gate) rejectWaiting(cause error) {
	if g.queue != nil {
		for t := range tickets(&g.queue.ordered, &g.queue.interleaved) {
			g.reject(t, cause)
		}
	}
}

// pumpAll hands out every free turn, and then adds seats if calls still wait.
func (g *Gate) pumpAll() {
	seats, starting := int32(0), 0
	last := &g.seats
	for s := g.seats; s != nil; s = s.next {
		s.pump()
		seats++
		if s.phase == opening {
			starting++
		}
		last = &s.next
	}
	if g.closed {
		return
	}
	for ; seats < g.maxSeats && g.wantsSeat(starting); seats++ {
		s := g.host.Grow(g, seats == 0)
		if s == nil {
			break
		}
		*last, last = s, &s.next
		starting++
	}
	if g.seats == nil {
		if cause := g.host.Vacated(g); cause != nil {
			g.closed = true
			g.rejectWaiting(cause)
		}
	}
}

// wantsSeat reports whether calls wait that neither a free seat nor those that are
// starting will take.
func (g *Gate) wantsSeat(starting int) bool {
	q := g.queue
	return q != nil && q.calls > starting && !q.empty() && (q.summoned == nil || g.seats == nil)
}

// expire rejects the waiting calls that nobody wants any more, and reports whether the
// gate keeps its queue.
func (g *Gate) expire(now Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for t := range tickets(g.waiting()...) {
		switch {
		case !t.counted:
		case now >= t.request.deadline:
			g.reject(t, g.timedOut())
		case t.request.watch.Load() == ended:
			g.reject(t, context.Canceled)
		}
	}
	g.pumpAll()
	if g.queue != nil && g.queue.calls == 0 {
		g.queue = nil
	}
	return g.queue != nil
}

func (g *Gate) timedOut() error {
	if g.seats != nil && g.seats.open != nil {
		return fmt.Errorf("%w while waiting behind %s", context.DeadlineExceeded, *g.seats.open.method)
	}
	return fmt.Errorf("%w while waiting for the grain to activate", context.DeadlineExceeded)
}

// Review makes a gate that has no seat ask its host again whether to close.
func (g *Gate) Review() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.seats == nil {
		g.pumpAll()
	}
}

// Waiting returns the number of calls in line.
func (g *Gate) Waiting() int {
	calls, _ := g.Line()
	return calls
}

// Line returns the number of calls in line, and how many of them are one-way.
func (g *Gate) Line() (calls, oneWay int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue == nil {
		return 0, 0
	}
	return g.queue.calls, g.queue.oneWay
}

// OwesOneWay reports whether a one-way call waits. It needs the gate's lock, and so
// is for a [Host].
func (g *Gate) OwesOneWay() bool { return g.queue != nil && g.queue.oneWay > 0 }

// RejectOutsiders rejects the waiting calls whose caller is waiting, and is no grain.
func (g *Gate) RejectOutsiders(cause error) {
	g.rejectIf(cause, func(t *ticket) bool { return t.request.depth == 0 && !t.oneWay })
}

// RejectOneWay rejects the waiting one-way calls, and returns their number.
func (g *Gate) RejectOneWay(cause error) int {
	return g.rejectIf(cause, func(t *ticket) bool { return t.oneWay })
}

func (g *Gate) rejectIf(cause error, match func(*ticket) bool) (rejected int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for t := range tickets(g.waiting()...) {
		if t.counted && match(t) {
			g.reject(t, cause)
			rejected++
		}
	}
	g.pumpAll()
	return rejected
}

// AppendSeats appends the gate's present seats to seats.
func (g *Gate) AppendSeats(seats []*Seat) []*Seat {
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := g.seats; s != nil; s = s.next {
		seats = append(seats, s)
	}
	return seats
}
