package scheduler

import (
	"sync/atomic"
)

// A Seat is the scheduling state of one activation.
type Seat struct {
	gate *Gate
	next *Seat
	// discarded holds the reason why the activation's memory must not be used.
	discarded atomic.Pointer[error]

	// holder is the goroutine that has the turn, and running is its request.
	holder  int64
	running *Request
	// open is a list of the admitted requests, newest first.
	open     *Request
	backlog  *backlog
	lastUsed Instant
	// eldestSince is a time by which the oldest open request had begun. A request
	// has no room for its own.
	eldestSince Instant

	opened    int32
	blockers  int32 // open requests that are not interleaved
	elders    int32
	exclusive bool // one of the blockers is exclusive
	pinned    bool // the holder keeps the turn even where it waits
	phase     phase
}

// Holders that are not goroutines.
const (
	nobody = 0
	// handedOver reserves the turn for a goroutine that has yet to start. So does any
	// lower value, by the bytes charged for its call: a field would make every activation larger.
	handedOver = -1
)

type phase uint8

const (
	opening phase = iota // only the first hook runs
	serving
	draining // open requests finish, with the interleaved ones that they may need
	closing  // only the last hook runs
	left     // no longer one of the gate's seats
)

// A backlog holds what waits for one seat in particular.
type backlog struct {
	// inside is for open requests that want the turn back, and calls that hold
	// a pass. Neither admission rules nor the phase hold them up.
	inside line
	ticks  lines
	passes map[*Request]uint64
}

func (s *Seat) needBacklog() *backlog {
	if s.backlog == nil {
		s.backlog = new(backlog)
	}
	return s.backlog
}

// Init prepares a seat for [Host.Grow] to return.
func (s *Seat) Init(g *Gate) { s.gate = g }

// Err returns the reason why the seat was discarded, or nil.
func (s *Seat) Err() error {
	if cause := s.discarded.Load(); cause != nil {
		return *cause
	}
	return nil
}

// admits applies the admission rules.
func (s *Seat) admits(mode Mode) bool {
	// Each open request has a goroutine, so they are bounded like waiting ones.
	if s.opened > 0 && int(s.opened) >= s.gate.scheduler.Limits.GrainCalls {
		return false
	}
	return s.blockers == 0 || mode == Interleaved || mode == Shared && !s.exclusive
}

// admit opens r and gives it the turn.
func (s *Seat) admit(r *Request, goroutine int64, now Instant) {
	r.seat, r.goroutine = s, goroutine
	if s.open != nil {
		r.next, s.open.prev = s.open, r
	} else {
		s.eldestSince = now
	}
	s.open, s.running, s.holder = r, r, goroutine
	s.opened++
	if r.mode != Interleaved {
		s.blockers++
		s.exclusive = s.exclusive || r.mode == Exclusive
	}
	if r.kind != tick {
		s.lastUsed = max(s.lastUsed, now)
	}
}

// A seat has one call at a time that waits for a core. One smaller than this weighs
// about as much as its activation, and is spared a counter that all cores share.
const leastCharged = 1 << 10

// charge keeps a call that is handed over within [Limits.SiloBytes] until it starts.
func (s *Seat) charge(bytes int) {
	if bytes >= leastCharged {
		s.holder = handedOver - int64(bytes)
		s.gate.scheduler.waitingBytes.Add(int64(bytes))
	}
}

func (s *Seat) refund() {
	if charged := handedOver - s.holder; charged > 0 {
		s.gate.scheduler.waitingBytes.Add(-charged)
	}
}

// hasRoom reports whether a call that need not join a line may wait for a core.
func (s *Scheduler) hasRoom(bytes int) bool {
	return bytes < leastCharged || s.waitingBytes.Load()+int64(bytes) <= int64(s.Limits.SiloBytes)
}

func (s *Seat) isOpen(r *Request) bool { return r.prev != nil || s.open == r }

// Exit ends a request that has the turn.
func (r *Request) Exit() {
	r.Cancel()
	s := r.seat
	g := s.gate
	g.mu.Lock()
	if r.prev == nil {
		s.open = r.next
	} else {
		if r.next == nil {
			s.eldestSince = s.openSince(r.prev, Instant(g.scheduler.coarse.Load()))
		}
		r.prev.next = r.next
	}
	if r.next != nil {
		r.next.prev = r.prev
	}
	r.prev, r.next = nil, nil
	s.opened--
	if r.mode != Interleaved {
		s.blockers--
		s.exclusive = s.exclusive && s.blockers > 0 && s.anyOpen(func(r *Request) bool { return r.mode == Exclusive })
	}
	if r.elder {
		s.elders--
	}
	if r.kind != tick {
		s.lastUsed = max(s.lastUsed, Instant(g.scheduler.coarse.Load()))
	}
	if s.backlog != nil {
		delete(s.backlog.passes, r)
	}
	s.release()
	g.mu.Unlock()
}

func (s *Seat) anyOpen(match func(*Request) bool) bool {
	for r := s.open; r != nil; r = r.next {
		if match(r) {
			return true
		}
	}
	return false
}

// release passes the turn on.
func (s *Seat) release() {
	s.holder, s.running, s.pinned = nobody, nil, false
	q := s.gate.queue
	if q != nil || s.backlog != nil || s.phase == draining {
		s.pump()
	}
	// A reader that has come to the front may fit another worker.
	if q != nil && s.gate.maxSeats > 1 && q.ordered.head != nil && q.ordered.head.request.mode == Shared {
		s.gate.pumpAll()
	}
}

// pump gives a free turn to the earliest ticket that may have it.
func (s *Seat) pump() {
	g := s.gate
	for s.holder == nobody {
		t := s.nextTicket()
		switch {
		case t == nil:
			if s.phase == draining && s.open == nil {
				s.phase = closing
				g.host.Drained(s)
			}
			return
		case t.resumes:
			s.holder, s.running = t.goroutine, t.request
		case t.counted && t.passes != nil && s.backlog != nil && t.line == &s.backlog.inside && !s.honours(t.passes):
			t.line.remove(t) // its pass has expired, so it waits like any other
			g.push(g.queue.of(t.request.mode), t)
			continue
		case t.counted && g.summon(t):
			return
		default:
			if s.admit(t.request, t.goroutine, t.since); s.opened == 1 {
				s.eldestSince = max(t.since, Instant(g.scheduler.coarse.Load())) // its wait is no part of its age
			}
		}
		g.take(t)
		if t.task == nil {
			t.wake <- true
			return
		}
		s.holder = handedOver
		s.charge(t.bytes)
		g.scheduler.Pool.Go(t.task)
	}
}

func (s *Seat) nextTicket() *ticket {
	var inside, tick, interleavedTick, call, interleavedCall *ticket
	if b := s.backlog; b != nil {
		inside, tick, interleavedTick = b.inside.head, b.ticks.ordered.head, b.ticks.interleaved.head
	}
	if q := s.gate.queue; q != nil {
		call, interleavedCall = q.ordered.head, q.interleaved.head
	}
	next := inside
	switch {
	case s.Err() != nil:
	case s.phase == serving:
		// Only the first in order is considered, so a waiting writer holds back
		// later readers.
		if first := earlier(tick, call); first != nil && s.admits(first.request.mode) {
			next = earlier(next, first)
		}
		if s.admits(Interleaved) {
			next = earlier(next, earlier(interleavedTick, interleavedCall))
		}
	case s.phase == draining && s.admits(Interleaved):
		// An open request may be waiting for one of these. Latecomers do not
		// earn the same favour for calls, or a busy grain would never drain.
		if s.elders > 0 {
			next = earlier(next, interleavedCall)
		}
		if interleavedTick != nil && (s.elders > 0 || s.anyOpen(isCall)) {
			next = earlier(next, interleavedTick)
		}
	}
	return next
}

func isCall(r *Request) bool { return r.kind == call }
