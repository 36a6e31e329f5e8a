package transport

import (
	"runtime"
	"slices"
	"time"
)

// enqueue adds a frame to the outbox. The caller holds c.mu, and releases it
// with unlockAndFlush.
func (c *Conn) enqueue(f *outgoing) {
	if !c.said.end && c.err == nil {
		c.out.add(f)
	}
}

// signal enqueues a frame that has no message.
func (c *Conn) signal(k kind, id uint64) { c.enqueue(&outgoing{frame: frame{kind: k, id: id}}) }

// announce enqueues the view number if the peer has yet to hear it.
func (c *Conn) announce(view uint64) {
	if view > c.view {
		c.view = view
		c.signal(kindView, view)
	}
}

// unlockAndFlush releases c.mu and sees to it that the outbox empties. It never
// waits for the peer.
//
// One goroutine at a time has the write turn. A sender that finds it free either
// writes at once, which saves a goroutine switch, or wakes the writer, which
// lets frames pile up and saves system calls. It writes at once only on fresh
// evidence that nothing would pile up: a frame arrived alone, or the writer
// found just one. Each write uses that evidence up, so a flood of frames turns
// to batches from its second.
func (c *Conn) unlockAndFlush() {
	if c.writing || c.out.size() == 0 {
		c.mu.Unlock()
		return
	}
	c.writing = true
	if c.link.try == nil || len(c.out.bulk) > 0 || c.said.end || !c.quiet.Swap(false) {
		c.mu.Unlock()
		c.wake <- struct{}{}
		return
	}
	c.takeBatch()
	c.mu.Unlock()

	done, err := c.link.push(c.stream, c.batch)
	if err != nil {
		c.broke(err)
		return
	}
	c.mu.Lock()
	done = done && c.out.size() == 0
	c.writing = !done
	c.mu.Unlock()
	if !done {
		c.wake <- struct{}{}
	}
}

// takeBatch needs c.mu and the write turn.
func (c *Conn) takeBatch() {
	c.batch = c.out.take(c.batch)
	c.charge()
	c.wakeWaiters()
}

// charge tells the node how far behind the peer is. One that keeps up writes nothing
// that connections share. It needs c.mu.
func (c *Conn) charge() {
	if excess := max(c.out.size()-pieceBytes, 0); excess != c.charged {
		c.node.backlog.Add(int64(excess - c.charged))
		c.charged = excess
	}
}

// write is the connection's writer, which gets the write turn through c.wake.
func (c *Conn) write() {
	var pulses <-chan time.Time
	if c.fromClient || c.node.cfg.Client {
		pulses = time.Tick(pulseEvery)
	}
	for {
		select {
		case <-c.wake:
		case <-pulses:
			c.pulse()
			continue
		case <-c.ended:
			return
		}
		if err := c.writeAll(); err != nil {
			c.broke(err)
			return
		}
	}
}

// writeAll empties the outbox and gives up the write turn.
func (c *Conn) writeAll() error {
	if err := c.link.finish(); err != nil {
		return err
	}
	for {
		runtime.Gosched() // Senders that are ready to run join this batch.
		c.mu.Lock()
		if c.out.size() == 0 {
			c.writing, c.batch = false, recycle(c.batch)
			c.unlockAndEndIfDone()
			return nil
		}
		c.quiet.Store(c.out.frames == 1)
		c.takeBatch()
		c.mu.Unlock()

		for part := range slices.Chunk(c.batch, 2*pieceBytes) {
			if _, err := c.link.push(c.stream, part); err != nil {
				return err
			}
			if err := c.link.finish(); err != nil {
				return err
			}
		}
	}
}
