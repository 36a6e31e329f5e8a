package transport

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/fault"
)

// A Reply is the answer to a call.
type Reply struct {
	Message

	// While the call is pending, its Reply is its entry in Conn.calls. Whoever
	// removes the entry sends on done, exactly once.
	done     chan error
	deadline time.Time
	tag      any

	pool *sync.Pool
	buf  *buffer.Buffer
}

// Release gives the reply back for reuse. Neither it nor its Body may be used
// afterwards.
func (r *Reply) Release() {
	r.Message, r.tag = Message{}, nil
	if r.buf != nil {
		r.buf.Release()
		r.buf = nil
	}
	r.pool.Put(r)
}

// Call sends a request and waits for its reply, for ctx, or for the deadline
// unless that is zero. The deadline needs no timer, and is kept to within 100 ms.
// If Call leaves early, the peer is told to cancel. See [Conn.Tag] for tag.
func (c *Conn) Call(ctx context.Context, s Service, m Message, deadline time.Time, tag any) (*Reply, error) {
	r := c.node.replies.Get().(*Reply)
	r.deadline, r.tag = deadline, tag
	f := outgoing{frame: frame{kind: kindRequest, service: s, id: c.ids.Add(1), Message: m}}
	err := c.lockForRequest(ctx, &f, deadline)
	if err == nil {
		c.calls[f.id] = r
		c.enqueue(&f)
		reads := c.turn.take()
		if reads {
			c.turn.caller = r
		}
		c.unlockAndFlush()
		if reads {
			c.readReply(ctx, f.id)
		}
		err = c.await(ctx, f.id, r)
	}
	if err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

// Send queues a one-way message, which reaches the peer's handler before any
// request that is made on this connection after Send returns.
func (c *Conn) Send(ctx context.Context, s Service, m Message) error {
	f := outgoing{frame: frame{kind: kindRequest, service: s, Message: m}}
	if err := c.lockForRequest(ctx, &f, time.Time{}); err != nil {
		return err
	}
	c.enqueue(&f)
	c.unlockAndFlush()
	return nil
}

// Hint is [Conn.Send] for a small message that is better dropped than waited for.
func (c *Conn) Hint(s Service, body []byte) {
	f := outgoing{frame: frame{kind: kindRequest, service: s, Message: Message{Body: body}}}
	f.prepare()
	c.mu.Lock()
	if c.refusal == nil && c.out.hasRoom(&f) {
		c.enqueue(&f)
	}
	c.unlockAndFlush()
}

// Tag returns the tag of the call that the peer knows by id, or nil if that call
// is no longer pending.
func (c *Conn) Tag(id uint64) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.calls[id]; r != nil {
		return r.tag
	}
	return nil
}

// lockForRequest waits until f may be enqueued. Unless it fails, it returns with
// c.mu held and a sweep due by the deadline.
func (c *Conn) lockForRequest(ctx context.Context, f *outgoing, deadline time.Time) error {
	err := f.check()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return notSent(c.peer, err)
	}
	f.prepare()
	view := c.node.cfg.View()
	c.mu.Lock()
	for c.refusal == nil && !c.out.hasRoom(f) {
		if c.room == nil {
			c.room = make(chan struct{})
		}
		room := c.room
		c.mu.Unlock()
		if err := awaitRoom(ctx, room, deadline); err != nil {
			return notSent(c.peer, err)
		}
		c.mu.Lock()
	}
	if err = c.refusal; err == nil {
		err = c.sweepBy(deadline)
	}
	if err != nil {
		c.mu.Unlock()
		return notSent(c.peer, err)
	}
	c.announce(view)
	return nil
}

func awaitRoom(ctx context.Context, room <-chan struct{}, deadline time.Time) error {
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: the connection's queue is at its limit (%d MiB of small messages, %d MiB of large): %w",
			fault.ErrOverloaded, mainLaneBytes>>20, bulkLaneBytes>>20, ctx.Err())
	}
}

func (c *Conn) await(ctx context.Context, id uint64, r *Reply) error {
	if cancelled := ctx.Done(); cancelled != nil {
		select {
		case err := <-r.done:
			return err
		case <-cancelled:
			c.giveUp(id, ctx.Err())
		}
	}
	return <-r.done
}

func (c *Conn) giveUp(id uint64, why error) {
	c.mu.Lock()
	c.abandon(id, why)
	c.unlockAndFlush()
}

// abandon fails a call, if it is still pending, and tells the peer. It needs c.mu.
func (c *Conn) abandon(id uint64, why error) {
	if r := c.calls[id]; r != nil {
		delete(c.calls, id)
		c.interrupt(r)
		c.signal(kindCancel, id)
		c.advanceClosing()
		r.done <- lost(c.peer, why)
	}
}

func (c *Conn) onReply(f *frame) {
	c.mu.Lock()
	r := c.calls[f.id]
	delete(c.calls, f.id)
	// A caller that is reading has what it came for. Another may read the next
	// reply itself, if calls come one at a time.
	t := &c.turn
	t.pause = t.pause || r != nil && (r == t.caller || t.alone && len(c.calls) == 0)
	c.advanceClosing()
	c.unlockAndFlush()
	switch {
	case r == nil: // Its caller has left.
	case f.kind == kindRefused:
		r.done <- notSent(c.peer, peerError(f))
	case f.kind == kindFailed:
		r.done <- lost(c.peer, peerError(f))
	default:
		r.buf = buffer.Of(f.Body)
		r.Message = Message{Meta: f.Meta, Body: r.buf.Bytes}
		r.done <- nil
	}
}

// peerError is the cause that a kindRefused or kindFailed frame gives.
func peerError(f *frame) error {
	text := peerText(string(f.Body))
	if f.service == causeOverloaded {
		return fmt.Errorf("%w: %s", fault.ErrOverloaded, text)
	}
	return errors.New(text)
}

// maxErrorBytes bounds the text of an error that crosses the wire.
const maxErrorBytes = 4 << 10

// peerText makes a peer's explanation safe to print.
func peerText(text string) string { return strconv.Quote(text[:min(len(text), maxErrorBytes)]) }
