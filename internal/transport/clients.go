package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/ident"
)

// No view says when a client has gone, so a silo judges each by its connection.
const (
	defaultMaxClients = 10_000
	// A client says that it is alive at every pulse, and a silo hangs up on one that
	// has not for silentPulses of its own. Counted so, a pause of the silo is one.
	pulseEvery   = 15 * time.Second
	silentPulses = 4
	// clientClosingTimeout is the closingTimeout of a client. It lets the one-way
	// calls of a live one arrive, without a frozen one holding up a silo's stop.
	clientClosingTimeout = 500 * time.Millisecond
)

var errSilent = errors.New("the client has fallen silent")

// pulse is run by the writer of a connection that has a client at either end.
func (c *Conn) pulse() {
	if !c.fromClient {
		c.mu.Lock()
		c.signal(kindAlive, 0)
		c.unlockAndFlush()
	} else if c.silence.Add(1) > silentPulses {
		c.broke(errSilent)
	}
}

// turnAway says why the node takes no other client, or returns "". It needs n.mu.
func (n *Node) turnAway() string {
	if n.clients < n.cfg.MaxClients {
		return ""
	}
	return fmt.Sprintf("the silo is at its limit of %d clients", n.cfg.MaxClients)
}

// Connected reports whether the node has a connection to any silo.
func (n *Node) Connected() bool { return n.dialed.Size() > 0 }

// Prepare starts to dial a silo, unless that is under way or done.
func (n *Node) Prepare(to ident.SiloID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := n.dialed.Load(to); !ok && n.dials[to] == nil && n.open.Err() == nil {
		n.startDial(to)
	}
}
