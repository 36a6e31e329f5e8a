package scheduler

import (
	"context"
	"time"

	"github.com/petermattis/goid"
)

// Hook opens the request of a lifecycle hook, which has the seat to itself: the
// first before [Seat.Serve], the last after [Host.Drained].
func (s *Seat) Hook(parent context.Context, name *string) (*Request, error) {
	now := s.gate.scheduler.Now()
	r := &Request{parent: parent, method: name, kind: hook, deadline: now.Add(DefaultTimeout)}
	if deadline, ok := parent.Deadline(); ok {
		r.deadline = min(r.deadline, now.Add(time.Until(deadline)))
	}
	s.gate.mu.Lock()
	if s.phase == left { // it may have a successor by now
		s.gate.mu.Unlock()
		return nil, ErrClosed
	}
	s.admit(r, goid.Get(), now)
	s.gate.mu.Unlock()
	if err := r.awaitLease(r); err != nil {
		r.Exit()
		return nil, err
	}
	return r, nil
}

// Serve lets calls into a seat whose first hook has ended, and reports whether
// it did: not if it was discarded, or if ready, called under the gate's lock,
// returns false.
func (s *Seat) Serve(ready func() bool) bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if s.Err() != nil || !ready() {
		return false
	}
	s.phase = serving
	s.gate.pumpAll()
	return true
}

// NewTick returns the request for one tick of a timer.
func NewTick(name *string, mode Mode, keepAlive bool) *Request {
	r := &Request{parent: context.Background(), method: name, mode: mode, kind: tick, deadline: never}
	if keepAlive {
		r.kind = keepAliveTick
	}
	return r
}

// SubmitTick admits a tick to this seat in its turn. Ticks are not counted, as
// a timer has only one, and their time starts when they do.
func (s *Seat) SubmitTick(r *Request, task Task) {
	g := s.gate
	t := &ticket{request: r, task: task, since: g.scheduler.Now()}
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.phase >= closing {
		g.reject(t, ErrClosed)
		return
	}
	g.push(s.needBacklog().ticks.of(r.mode), t)
	s.pump()
}

// Drain stops admitting calls to a seat that is serving, and reports whether
// it was. Just before, it calls prepare under the gate's lock.
func (s *Seat) Drain(prepare func()) bool { return s.drainIf(func() bool { return true }, prepare) }

// DrainIdle is Drain for a seat that has no call open or waiting, and has had
// none since the given time.
func (s *Seat) DrainIdle(since Instant, prepare func()) bool {
	return s.drainIf(func() bool { return s.idle() && s.lastUsed <= since }, prepare)
}

func (s *Seat) drainIf(condition func() bool, prepare func()) bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if s.phase != serving || !condition() {
		return false
	}
	prepare()
	s.drain()
	return true
}

func (s *Seat) drain() {
	s.phase = draining
	for r := s.open; r != nil; r = r.next {
		r.elder = true
		s.elders++
	}
	s.pump()
}

func (s *Seat) idle() bool {
	if q := s.gate.queue; q != nil && q.calls > 0 {
		return false
	}
	return !s.anyOpen(func(r *Request) bool { return r.kind != tick })
}

// IdleSince returns when a serving seat was last used, unless it is in use. The
// end of a use is known only to within [SweepEvery].
func (s *Seat) IdleSince() (since Instant, idle bool) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	return s.lastUsed, s.phase == serving && s.idle()
}

// Discard declares the activation's memory unfit for use, and reports whether
// that is news. The seat admits nothing more, its open requests are cancelled,
// and their waits return cause.
func (s *Seat) Discard(cause error) bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if !s.discarded.CompareAndSwap(nil, &cause) {
		return false
	}
	for r := s.open; r != nil; r = r.next {
		r.Cancel()
	}
	if s.phase == serving {
		s.drain()
	}
	return true
}

// Running returns the method of the request that has the turn, or "".
func (s *Seat) Running() string {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if s.running == nil {
		return ""
	}
	return *s.running.method
}

// Vacant reports whether no request is open.
func (s *Seat) Vacant() bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	return s.open == nil
}

// Leave gives up the seat, so that waiting calls get a successor. It reports
// whether the seat was still held. A discarded seat may leave with requests
// open, which then unwind on their own.
//
// If refusal is not nil and no other seat can serve them, the waiting calls are
// rejected with it instead. Prepare is called first, under the gate's lock.
func (s *Seat) Leave(refusal error, prepare func()) bool {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.phase == left {
		return false
	}
	prepare()
	s.phase = left
	others := false
	for at := &g.seats; *at != nil; {
		if *at == s {
			*at = s.next
			continue
		}
		others = others || (*at).phase <= serving
		at = &(*at).next
	}
	s.next = nil
	if b := s.backlog; b != nil {
		for t := range tickets(&b.inside, &b.ticks.ordered, &b.ticks.interleaved) {
			if !t.resumes {
				g.reject(t, ErrClosed)
			}
		}
	}
	if refusal != nil && !others {
		g.rejectWaiting(refusal)
	}
	g.pumpAll()
	return true
}

// An OpenRequest describes a request that has begun and not ended.
type OpenRequest struct {
	Method string
	// Age is how long it has been open, to within [SweepEvery]. For one that overlaps
	// an older request it may be too low.
	Age time.Duration
	// Running says that it has the turn.
	Running bool
	// Overdue is how long ago its deadline passed; negative before that.
	Overdue   time.Duration
	Goroutine int64
	// FirstOverdue is set the first time that the request is noted as overdue.
	FirstOverdue bool
}

// Open lists the seat's open requests. With note set, it remembers which of
// them are overdue by more than grace.
func (s *Seat) Open(now Instant, grace time.Duration, note bool) []OpenRequest {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	var open []OpenRequest
	for r := s.open; r != nil; r = r.next {
		o := OpenRequest{
			Method: *r.method, Age: max(time.Duration(now-s.openSince(r, now)), 0), Running: r == s.running,
			Overdue: time.Duration(now - r.deadline), Goroutine: r.goroutine,
		}
		if o.Running {
			o.Goroutine = max(s.holder, handedOver) // perhaps that of a function given to All
		}
		if note && o.Overdue > grace && !r.reported {
			r.reported, o.FirstOverdue = true, true
		}
		open = append(open, o)
	}
	return open
}

// openSince returns a time by which an open request had begun.
func (s *Seat) openSince(r *Request, now Instant) Instant {
	switch {
	case r.next == nil:
		return s.eldestSince
	case r.kind == tick: // it does not count as a use
		return min(now, r.deadline.Add(-DefaultTimeout))
	}
	return s.lastUsed
}

// Seated reports whether the activation still holds its seat.
func (s *Seat) Seated() bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	return s.phase != left
}

// Ending reports whether the seat has ceased to admit calls.
func (s *Seat) Ending() bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	return s.phase >= draining
}

// Busy reports whether any of the gate's seats has an open request.
func (g *Gate) Busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := g.seats; s != nil; s = s.next {
		if s.open != nil {
			return true
		}
	}
	return false
}
