package transport

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

var (
	errClosed  = fmt.Errorf("%w: this end is closing its connections", fault.ErrStopped)
	errDropped = fmt.Errorf("%w: it was declared dead", ErrGone)
)

// A Node is one silo's end of all its connections.
type Node struct {
	cfg      Config
	handlers [math.MaxUint8 + 1]Handler
	log      throttledLog
	replies  sync.Pool
	running  sync.WaitGroup
	// backlog sums [Conn.charged].
	backlog atomic.Int64

	// open ends, under mu, when Close begins; alive when it stops waiting for peers.
	// Listening ends with open, or before it.
	listening, open, alive          context.Context
	endListening, endOpen, endAlive context.CancelCauseFunc

	// dialed holds the connections that this node made and that take requests.
	dialed *xsync.Map[ident.SiloID, *Conn]

	mu    sync.Mutex
	conns map[*Conn]struct{}
	dials map[ident.SiloID]*dial
	// clients counts the conns that are from clients.
	clients int
}

// Start returns a node that serves cfg.Listener until [Node.Close].
func Start(cfg Config) *Node {
	n := &Node{
		cfg:    cfg.withDefaults(),
		dialed: xsync.NewMap[ident.SiloID, *Conn](),
		conns:  map[*Conn]struct{}{},
		dials:  map[ident.SiloID]*dial{},
	}
	n.log.to = n.cfg.Logger
	n.open, n.endOpen = context.WithCancelCause(context.Background())
	n.listening, n.endListening = context.WithCancelCause(n.open)
	n.alive, n.endAlive = context.WithCancelCause(context.Background())
	n.replies.New = func() any { return &Reply{done: make(chan error, 1), pool: &n.replies} }
	for s, h := range cfg.Handlers {
		n.handlers[s] = h
	}
	if cfg.Listener != nil {
		n.running.Go(n.accept)
	}
	return n
}

func (cfg Config) withDefaults() Config {
	if cfg.Network == nil {
		cfg.Network = TCP
	}
	if cfg.MaxClients == 0 {
		cfg.MaxClients = defaultMaxClients
	}
	if cfg.View == nil {
		cfg.View = func() uint64 { return 0 }
	}
	if cfg.SawView == nil {
		cfg.SawView = func(uint64) {}
	}
	if cfg.Lost == nil {
		cfg.Lost = func(ident.SiloID) {}
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.TLS != nil {
		cfg.TLS = cfg.TLS.Clone()
		cfg.TLS.DynamicRecordSizingDisabled = true // Small records only help a browser render early.
	}
	return cfg
}

// run registers a connection and starts its goroutines. It needs n.mu.
func (n *Node) run(c *Conn) {
	n.conns[c] = struct{}{}
	if c.fromClient {
		n.clients++
	}
	n.running.Go(c.read)
	n.running.Go(c.write)
}

// uncache makes the next [Node.Conn] dial, rather than return c.
func (n *Node) uncache(c *Conn) {
	n.dialed.Compute(c.peer, func(cached *Conn, _ bool) (*Conn, xsync.ComputeOp) {
		if cached == c {
			return nil, xsync.DeleteOp
		}
		return nil, xsync.CancelOp
	})
}

func (n *Node) forget(c *Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.conns, c)
	if c.fromClient {
		n.clients--
	}
}

func (n *Node) connections() []*Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.conns))
}

// Drop closes the connections to and from a silo that is dead, and fails the
// calls and dials that wait for it with [ErrGone]. It does not bar new ones.
func (n *Node) Drop(dead ident.SiloID) {
	n.mu.Lock()
	if d := n.dials[dead]; d != nil {
		d.cancel(errDropped)
	}
	n.mu.Unlock()
	for _, c := range n.connections() {
		if c.peer == dead {
			c.end(errDropped)
		}
	}
}

// StopListening gracefully closes the connections that peers made, and takes no
// more. When it returns, unless ctx has ended, every message that peers were let
// send has reached its handler. The node can still make calls.
func (n *Node) StopListening(ctx context.Context) {
	n.mu.Lock()
	n.endListening(errClosed)
	n.mu.Unlock()
	if n.cfg.Listener != nil {
		n.cfg.Listener.Close()
	}
	accepted := slices.DeleteFunc(n.connections(), func(c *Conn) bool { return !c.accepted })
	for _, c := range accepted {
		c.beginClosing(errClosed)
	}
	for _, c := range accepted {
		select {
		case <-c.ended:
		case <-ctx.Done():
		}
	}
}

// Close stops the node without losing a message. New requests, from this node or
// to it, fail with [ErrNotSent]. Those already accepted reach their handlers, and
// Close waits for their replies, in both directions.
//
// Once ctx is done, Close cuts the connections that remain and returns the
// context's error. Either way, it returns after the node's goroutines have.
func (n *Node) Close(ctx context.Context) error {
	n.mu.Lock()
	n.endOpen(errClosed)
	n.mu.Unlock()
	if n.cfg.Listener != nil {
		n.cfg.Listener.Close()
	}
	defer n.endAlive(errClosed)

	stopped := make(chan struct{})
	go func() {
		n.running.Wait()
		close(stopped)
	}()
	if ctx.Err() == nil {
		for _, c := range n.connections() {
			n.uncache(c)
			c.beginClosing(errClosed)
		}
		select {
		case <-stopped:
			return nil
		case <-ctx.Done():
		}
	}
	for _, c := range n.connections() {
		c.end(errClosed)
	}
	n.endAlive(errClosed)
	<-stopped
	return fmt.Errorf("connections were cut before they had drained: %w", ctx.Err())
}
