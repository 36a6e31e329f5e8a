package transport

import "fmt"

func (c *Conn) onRequest(f *frame) {
	if handler := c.node.handlers[f.service]; handler != nil {
		handler(Request{Conn: c, ID: f.id, Message: f.Message})
		return
	}
	c.decline(kindRefused, f.id, 0, fmt.Sprintf("unknown service %d", f.service))
}

// Track has w cancelled if the caller gives up, or the connection ends, before
// [Conn.Reply]. A handler calls it before it returns or replies. Cancel must not
// block. One-way messages are never cancelled.
func (c *Conn) Track(id uint64, w interface{ Cancel() }) {
	if id == 0 {
		return
	}
	c.mu.Lock()
	ended := c.err != nil
	if !ended {
		c.served[id] = w
	}
	c.mu.Unlock()
	if ended {
		w.Cancel()
	}
}

func (c *Conn) onCancel(id uint64) {
	c.mu.Lock()
	w := c.served[id]
	delete(c.served, id)
	c.mu.Unlock()
	if w != nil {
		w.Cancel()
	}
}

// Reply answers a request, from any goroutine, and never blocks. If the message
// cannot be sent, the call fails with [ErrLost] and the reason. A one-way message
// or a cancelled request needs no reply, and is not harmed by one.
func (c *Conn) Reply(id uint64, m Message) {
	if id == 0 {
		return
	}
	if err := m.check(); err != nil {
		c.decline(kindFailed, id, 0, "its reply was dropped: "+err.Error())
		return
	}
	c.respond(&outgoing{frame: frame{kind: kindReply, id: id, Message: m}})
}

// decline ends a request with an error. That of a one-way message can only be logged.
func (c *Conn) decline(k kind, id uint64, cause Service, text string) {
	if id == 0 {
		c.node.log.warn("one-way message failed", "peer", c.peer, "cause", text)
		return
	}
	f := failure(k, id, cause, text)
	c.respond(&f)
}

func failure(k kind, id uint64, cause Service, text string) outgoing {
	body := []byte(text[:min(len(text), maxErrorBytes)])
	return outgoing{frame: frame{kind: k, service: cause, id: id, Message: Message{Body: body}}}
}

func (c *Conn) respond(f *outgoing) {
	f.prepare()
	view := c.node.cfg.View()
	c.mu.Lock()
	delete(c.served, f.id)
	switch backlog := c.out.size(); {
	case backlog >= backlogBytes:
		c.mu.Unlock()
		c.broke(fmt.Errorf("the peer has left %d MiB unread, which is the limit", backlogBytes>>20))
		return
	case f.kind != kindReply:
	case backlog >= replyBacklogBytes:
		*f = droppedReply(f.id, replyBacklogBytes, "this peer")
	case backlog > pieceBytes && c.node.backlog.Load() >= nodeBacklogBytes:
		*f = droppedReply(f.id, nodeBacklogBytes, "all peers")
	}
	c.announce(view)
	c.enqueue(f)
	c.charge()
	c.unlockAndFlush()
}

func droppedReply(id uint64, limit int, whom string) outgoing {
	return failure(kindFailed, id, causeOverloaded,
		fmt.Sprintf("its reply was dropped: %d MiB already wait to be sent to %s, which is the limit", limit>>20, whom))
}
