package transport

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/ident"
)

// A Conn is a connection to a peer. Whichever end dialed, both may send.
//
// A graceful close loses nothing, because no frame is ever turned away: the
// sender stops, not the receiver. Each end says three things, in order.
//
//  1. Closing, when its node closes or it hears the same. From then on its new
//     requests fail as not sent. Those already queued are served as usual.
//  2. Settled, once all its calls have ended. This follows all its requests.
//  3. End, once it has both said and heard Settled, so that no reply is awaited.
//
// An end closes the socket when it has written End and read End. No bytes are
// then unread, which would make TCP reset the connection and discard others.
type Conn struct {
	node   *Node
	peer   ident.SiloID
	link   *link
	stream io.ReadWriter // TLS over link
	// accepted is set if the peer dialed.
	accepted bool
	// fromClient is set if the peer is a client, and silence counts the pulses since
	// it last said that it is alive.
	fromClient bool
	silence    atomic.Int32

	wake  chan struct{} // hands the write turn to the writer; never full
	ended chan struct{}
	batch []byte      // belongs to the write turn
	quiet atomic.Bool // see unlockAndFlush
	ids   atomic.Uint64

	mu      sync.Mutex
	turn    readTurn
	out     outbox
	charged int           // the bytes of out beyond one piece, as the node last heard
	writing bool          // someone has the write turn
	room    chan struct{} // if not nil, senders wait for it to close
	view    uint64        // the last one announced
	calls   map[uint64]*Reply
	served  map[uint64]interface{ Cancel() }
	sweep   sweep
	said    closingSteps
	heard   closingSteps // written by the reader only
	refusal error        // why no new request is taken
	err     error        // why the connection ended
}

type closingSteps struct{ closing, settled, end bool }

// closingTimeout is how long a peer may take to acknowledge a graceful close.
const closingTimeout = 10 * time.Second

func (c *Conn) closingTimeout() time.Duration {
	if c.fromClient {
		return clientClosingTimeout
	}
	return closingTimeout
}

var errPeerClosing = fmt.Errorf("%w: it is stopping", ErrGone)

func (n *Node) newConn(peer ident.SiloID, s *session) *Conn {
	s.link.holding = true
	c := &Conn{
		node: n, peer: peer, link: s.link, stream: s.stream,
		wake: make(chan struct{}, 1), ended: make(chan struct{}),
		calls: map[uint64]*Reply{}, served: map[uint64]interface{ Cancel() }{},
	}
	// The decoder may hold bytes that came with the handshake.
	c.turn = readTurn{main: &s.in, bulk: &decoder{limit: MaxBodyBytes + MaxMetaBytes}, recall: make(chan struct{}, 1)}
	c.quiet.Store(true)
	return c
}

// Peer returns the silo at the other end.
func (c *Conn) Peer() ident.SiloID { return c.peer }

// wakeWaiters has the senders that wait for room look again. It needs c.mu.
func (c *Conn) wakeWaiters() {
	if c.room != nil {
		close(c.room)
		c.room = nil
	}
}

// beginClosing takes the first step of a graceful close.
func (c *Conn) beginClosing(why error) {
	c.mu.Lock()
	if c.refusal == nil {
		c.refusal = why
		c.wakeWaiters()
		c.signal(kindClosing, 0)
		c.said.closing = true
		if !c.heard.closing {
			c.turn.closeBy = time.Now().Add(c.closingTimeout())
			c.setReadDeadline()
		}
	}
	c.advanceClosing()
	c.unlockAndFlush()
}

// advanceClosing takes the later steps that are due. It needs c.mu.
func (c *Conn) advanceClosing() {
	if c.said.closing && !c.said.settled && len(c.calls) == 0 {
		c.signal(kindSettled, 0)
		c.said.settled = true
	}
	if c.said.settled && c.heard.settled {
		c.signal(kindEnd, 0)
		c.said.end = true
	}
}

func (c *Conn) onClosingStep(step kind) error {
	c.mu.Lock()
	switch {
	case step == kindClosing:
		c.heard.closing = true
		c.turn.closeBy = time.Time{}
		c.setReadDeadline()
		c.mu.Unlock()
		c.node.uncache(c)
		c.beginClosing(errPeerClosing)
	case step == kindSettled && c.heard.closing:
		c.heard.settled = true
		c.advanceClosing()
		c.unlockAndFlush()
	case step == kindEnd && c.said.end:
		c.heard.end = true
		c.unlockAndEndIfDone()
	default:
		c.mu.Unlock()
		return fmt.Errorf("%w: kind %d is out of order", errMalformed, step)
	}
	return nil
}

// unlockAndEndIfDone releases c.mu, and completes a graceful close if End has
// been both read and written.
func (c *Conn) unlockAndEndIfDone() {
	done, why := c.heard.end && !c.writing, c.refusal
	c.mu.Unlock()
	if done {
		c.end(why)
	}
}

// broke ends a connection that failed, and reports it.
func (c *Conn) broke(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the peer did not acknowledge the close within %v", c.closingTimeout())
	}
	switch first := c.end(fmt.Errorf("the connection broke: %w", err)); {
	case !first:
	case c.fromClient: // They are free to vanish.
		c.node.cfg.Logger.Debug("a client's connection broke", "peer", c.peer, "cause", err)
	default:
		if c.node.log.newlyBroken(c.peer) {
			c.node.log.warn("connection broke", "peer", c.peer, "cause", err)
		}
		c.node.cfg.Lost(c.peer)
	}
}

// end closes the socket, fails the pending calls and cancels the work done for
// the peer. It reports false if the connection had already ended.
func (c *Conn) end(why error) bool {
	c.node.uncache(c) // First, so that a caller who hears of the failure dials anew.
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return false
	}
	c.err, c.refusal = why, why
	calls, served := c.calls, c.served
	c.calls, c.served, c.out = nil, nil, outbox{}
	c.charge()
	c.sweep.stop()
	c.wakeWaiters()
	c.mu.Unlock()

	close(c.ended)
	c.link.Close()
	c.node.forget(c)
	for _, r := range calls {
		r.done <- lost(c.peer, why)
	}
	for _, w := range served {
		w.Cancel()
	}
	return true
}
