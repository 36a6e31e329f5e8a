package directory

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

const (
	// maxWaiting bounds the callers queued for one owner, and apart from them
	// those parked on its locked ranges.
	maxWaiting = 1 << 15

	// askTimeout is how long a request may go unanswered before it is repeated.
	askTimeout = 2 * time.Second
	// longestAskTimeout is the limit for requests whose work grows with the table.
	longestAskTimeout = 2 * time.Minute

	firstPause   = 5 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// A link is this silo's dealings with one member, which may be itself.
//
// It has one batch in flight, and calls that arrive meanwhile form the next.
// An owner never holds a batch for a locked range: it declines those calls,
// which park here behind a single watch while the others flow.
type link struct {
	d  *Directory
	to ident.SiloID
	// ctx ends when the member is dead or the directory stops.
	ctx context.Context
	cut context.CancelFunc

	mu       sync.Mutex
	queued   backlog
	parked   backlog
	watching uint64 // the owner's epoch whose end the parked calls await

	sent uint64 // the last batch's number; belongs to the sending goroutine

	// inbound makes checking and applying the member's batch one step.
	inbound  sync.Mutex
	received uint64
}

// A backlog is calls that one goroutine will attend to.
type backlog struct {
	calls    []*call
	callers  int // removals have their own limit
	attended bool
}

// add reports whether c fits, and whether the backlog needs its goroutine.
func (b *backlog) add(c *call) (fits, start bool) {
	if c.done != nil {
		if b.callers == maxWaiting {
			return false, false
		}
		b.callers++
	}
	b.calls = append(b.calls, c)
	start, b.attended = !b.attended, true
	return true, start
}

// take removes a batch's worth of calls. After an empty one the goroutine must end.
func (b *backlog) take() []*call {
	if len(b.calls) == 0 {
		*b = backlog{}
		return nil
	}
	n := 0
	for size := 0; n < len(b.calls) && size < pieceBytes; n++ {
		size += b.calls[n].wireBytes()
		if b.calls[n].done != nil {
			b.callers--
		}
	}
	taken := b.calls[:n:n]
	b.calls = b.calls[n:]
	return taken
}

func (l *link) enqueue(c *call) {
	l.mu.Lock()
	fits, start := l.queued.add(c)
	l.mu.Unlock()
	if !fits {
		l.refuse(c, "for")
	} else if start {
		l.d.spawn(l.drain)
	}
}

func (l *link) refuse(c *call, where string) {
	l.d.complete(c, outcome{err: fmt.Errorf("%w: the limit of %d requests waiting %s silo %v has been reached",
		fault.ErrOverloaded, maxWaiting, where, l.to)})
}

func (l *link) drain() {
	delay := firstPause
	for l.d.ctx.Err() == nil {
		l.mu.Lock()
		calls := l.queued.take()
		l.mu.Unlock()
		if calls == nil {
			return
		}
		failed := l.send(calls)
		if failed == nil {
			delay = firstPause
			continue
		}
		delay = l.backOff(delay)
		for _, c := range failed {
			l.d.dispatch(c)
		}
	}
}

// send sends calls as one batch, and returns those that got no answer.
func (l *link) send(calls []*call) (failed []*call) {
	now := l.d.epoch.Load()
	ops, sent := make([]op, 0, len(calls)), calls[:0]
	for _, c := range calls {
		if c.abandoned() || now.ring.owner(c.position) != l.to {
			l.d.dispatch(c)
		} else {
			ops, sent = append(ops, c.op), append(sent, c)
		}
	}
	if len(sent) == 0 {
		return nil
	}
	l.sent++
	r, err := l.ask(request{View: now.view, Batch: &batch{l.sent, ops}}, askTimeout)
	if err != nil || len(r.Results) != len(sent) {
		return sent
	}
	for i, c := range sent {
		if r.Results[i].Served {
			l.d.complete(c, outcome{result: r.Results[i], view: r.View})
		} else {
			l.park(c, now.view, r.View, r.Epoch)
		}
	}
	return nil
}

// park holds a call that was made in the view asked, and that the owner
// declined in the given view and epoch.
func (l *link) park(c *call, asked, view, epoch uint64) {
	l.mu.Lock()
	if epoch < l.watching {
		l.mu.Unlock()
		l.d.dispatch(c)
		return
	}
	l.watching = epoch
	fits, start := l.parked.add(c)
	l.mu.Unlock()
	if !fits {
		l.refuse(c, "on ranges that are moving to")
	} else if start {
		l.d.spawn(func() { l.unpark(asked < view, view, epoch) })
	}
}

// unpark retries the parked calls once the owner has left epoch, or at once
// after catching up if this silo may have asked in too old a view.
func (l *link) unpark(stale bool, view, epoch uint64) {
	var err error
	if stale {
		err = l.d.catchUp(l.ctx, view)
	} else {
		_, err = l.ask(request{View: view, Watch: &watch{epoch}}, askTimeout)
	}
	if err != nil {
		pause.For(l.ctx, firstPause)
	}
	l.mu.Lock()
	calls := l.parked.calls
	l.parked = backlog{}
	l.mu.Unlock()
	for _, c := range calls {
		l.d.dispatch(c)
	}
}

// ask makes one attempt at a request.
func (l *link) ask(req request, timeout time.Duration) (reply, error) {
	ctx, cancel := context.WithTimeout(l.ctx, timeout)
	defer cancel()
	if l.to == l.d.self {
		return l.d.handle(ctx, l.to, req)
	}
	body, err := codec.Marshal(req)
	if err == nil {
		body, err = l.d.cfg.Ask(ctx, l.to, body)
	}
	if err != nil {
		l.d.log.Debug("directory request failed", "peer", l.to, "error", err)
		return reply{}, err
	}
	return codec.Unmarshal[reply](body)
}

// insist repeats a request until it is answered, or returns false once the link is cut.
func (l *link) insist(req request) (reply, bool) {
	for delay, timeout := firstPause, askTimeout; l.ctx.Err() == nil; delay = l.backOff(delay) {
		began := time.Now()
		r, err := l.ask(req, timeout)
		if err == nil {
			return r, true
		}
		if time.Since(began) >= timeout {
			timeout = min(2*timeout, longestAskTimeout)
		}
	}
	return reply{}, false
}

// backOff waits for d, unless the link is cut, and returns the next delay.
func (l *link) backOff(d time.Duration) time.Duration {
	pause.For(l.ctx, d)
	return min(2*d, longestPause)
}
