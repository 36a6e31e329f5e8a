package scheduler

import (
	"iter"

	"github.com/granary/granary/internal/gopool"
)

// A Task is a request that no goroutine waits with. Exactly one of its methods
// is called.
type Task interface {
	// Run is called on a pooled goroutine once the request has the turn. It
	// begins with [Request.Start].
	gopool.Task
	// Reject says why the request will not run. It is called under the gate's
	// lock, and must not block.
	Reject(cause error)
}

// isOneWay reports whether a task says that its caller has gone, trusting it to run.
func isOneWay(task Task) bool {
	t, ok := task.(interface{ OneWay() bool })
	return ok && t.OneWay()
}

// A ticket is a place in a line: a request's wait for admission, or an open
// request's wait for the turn.
type ticket struct {
	request *Request
	// number orders tickets across the lines of a gate.
	number uint64
	since  Instant
	// bytes is the size of a call's arguments. Only calls are counted.
	bytes   int
	counted bool
	oneWay  bool
	resumes bool
	passes  []uint64

	line       *line
	prev, next *ticket

	summoned, answered bool

	// Either task is set, or goroutine waits on wake: for a summons, which is
	// false, and for the end of its wait, after which it reads err.
	task      Task
	goroutine int64
	wake      chan bool
	err       error
}

// A line is a first-in first-out list from which any ticket can leave.
type line struct{ head, tail *ticket }

func (l *line) push(t *ticket) {
	t.line, t.prev, t.next = l, l.tail, nil
	if l.tail == nil {
		l.head = t
	} else {
		l.tail.next = t
	}
	l.tail = t
}

func (l *line) remove(t *ticket) {
	if t.prev == nil {
		l.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.line, t.prev, t.next = nil, nil, nil
}

// lines separates the requests that wait for others to end from those that
// wait only for the turn, so that finding the next to run never searches.
type lines struct{ ordered, interleaved line }

func (l *lines) of(mode Mode) *line {
	if mode == Interleaved {
		return &l.interleaved
	}
	return &l.ordered
}

func (l *lines) empty() bool { return l.ordered.head == nil && l.interleaved.head == nil }

// tickets yields the tickets of the given lines, each of which may be removed
// when it is yielded.
func tickets(of ...*line) iter.Seq[*ticket] {
	return func(yield func(*ticket) bool) {
		for _, l := range of {
			for t := l.head; t != nil; {
				next := t.next
				if !yield(t) {
					return
				}
				t = next
			}
		}
	}
}

// earlier returns whichever ticket came first. Either may be nil.
func earlier(a, b *ticket) *ticket {
	if a == nil || b != nil && b.number < a.number {
		return b
	}
	return a
}
