package transport

import (
	"context"
	"errors"
	"os"
	"time"
)

// Waking a goroutine on an idle process wakes a thread too, which costs more than
// a round trip over loopback. So while calls come one at a time, the goroutine
// that wants a frame reads it: a caller reads its own reply, and the goroutine
// that answered one request reads the next and runs it.
//
// For that the read turn, which one goroutine at a time has, can be left vacant.
// The connection's own reader then stands by, and takes the turn back at once if
// a call is waiting, or else when it has stayed vacant for a whole vacancy. A
// frame that arrives unexpected is thus at most two vacancies late, and no
// request's work can hold up the connection for longer.
const vacancy = time.Millisecond

// A readTurn is guarded by the connection's lock, but for its first group.
type readTurn struct {
	// These belong to whoever has the turn.
	main, bulk *decoder
	alone      bool // the frame in hand came by itself
	pause      bool // the turn is to be given up after this frame
	next       Task // and this is to be run then

	vacant    bool
	vacancies uint64
	// dozing is set while the reader that stands by has stopped its clock.
	dozing bool
	recall chan struct{}
	// caller is the call whose goroutine has the turn.
	caller      *Reply
	interrupted bool
	// closeBy is when the peer must have acknowledged a close, or zero.
	closeBy time.Time
}

// A Task is the work for one request.
type Task interface{ Run() }

// Alone reports, to a handler, whether its request came by itself.
func (c *Conn) Alone() bool { return c.turn.alone }

// RunAlone takes the work for a request that came [Conn.Alone], from its handler,
// and runs it without waking another goroutine if it can. It is for work that is
// expected to end within microseconds.
func (c *Conn) RunAlone(t Task) { c.turn.next, c.turn.pause = t, true }

// read is the connection's own reader.
func (c *Conn) read() {
	for c.readAll() {
		if t := c.vacate(); t != nil {
			go c.serveAlone(t) // not among the node's goroutines, as it may never end
		}
		if !c.standBy() {
			return
		}
	}
}

func (c *Conn) serveAlone(t Task) {
	for t != nil {
		t.Run()
		c.mu.Lock()
		mine := c.turn.take()
		c.mu.Unlock()
		if !mine || !c.readExpected() {
			return
		}
		t = c.vacate()
	}
}

func (t *readTurn) take() bool {
	was := t.vacant
	t.vacant = false
	return was
}

// vacate gives up the read turn, and returns the work that it was given up for.
func (c *Conn) vacate() (next Task) {
	t := &c.turn
	c.mu.Lock()
	defer c.mu.Unlock()
	next, t.next, t.pause, t.caller = t.next, nil, false, nil
	if t.interrupted {
		t.interrupted = false
		c.setReadDeadline()
	}
	t.vacant = true
	t.vacancies++
	if t.dozing || c.needsReader() {
		select {
		case t.recall <- struct{}{}:
		default:
		}
	}
	return next
}

// needsReader needs c.mu, and the turn to be vacant.
func (c *Conn) needsReader() bool { return len(c.calls) > 0 || c.turn.main.buffered() > 0 }

// standBy returns true with the read turn, or false when the connection has ended.
func (c *Conn) standBy() bool {
	t := &c.turn
	clock := time.NewTimer(vacancy)
	defer clock.Stop()
	var seen uint64
	for ticked := false; ; {
		c.mu.Lock()
		unchanged := ticked && t.vacancies == seen
		if t.vacant && (unchanged || c.needsReader()) {
			t.vacant, t.dozing = false, false
			c.mu.Unlock()
			return true
		}
		if t.dozing = unchanged; !t.dozing {
			seen = t.vacancies
			clock.Reset(vacancy)
		}
		c.mu.Unlock()
		select {
		case <-clock.C:
			ticked = true
		case <-t.recall:
			ticked = false
		case <-c.ended:
			return false
		}
	}
}

// readReply has a caller, who has taken the read turn, read until its call has ended.
func (c *Conn) readReply(ctx context.Context, id uint64) {
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, func() { c.giveUp(id, ctx.Err()) })()
	}
	if c.readExpected() {
		c.vacate()
	}
}

// readExpected is readAll for one who has just written, and expects a frame in return.
func (c *Conn) readExpected() bool {
	c.link.poller.expecting = true
	return c.readAll()
}

// interrupt wakes the caller of r if it is reading. It needs c.mu.
func (c *Conn) interrupt(r *Reply) {
	if c.turn.caller == r {
		c.turn.interrupted = true
		c.setReadDeadline()
	}
}

// wasInterrupted tells an interruption from a failure to read. TLS takes up a read
// that has timed out where it left off.
func (c *Conn) wasInterrupted(err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.turn.interrupted && errors.Is(err, os.ErrDeadlineExceeded)
}

// setReadDeadline needs c.mu.
func (c *Conn) setReadDeadline() {
	deadline := c.turn.closeBy
	if c.turn.interrupted {
		deadline = time.Unix(1, 0)
	}
	_ = c.link.SetReadDeadline(deadline) // Fails only if closed.
}
