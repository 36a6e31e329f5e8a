package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

const (
	// handshakeTimeout includes the dial. A saturated peer can be silent for seconds.
	handshakeTimeout = 10 * time.Second
	// redialDelay is how long a failed dial stands for later ones.
	redialDelay = 100 * time.Millisecond
)

var errHandshakeTimeout = fmt.Errorf("%w: no handshake within %v", ErrUnreachable, handshakeTimeout)

// A dial is one attempt to connect, shared by all who need it. It outlives any
// caller that gives up.
type dial struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	conn   *Conn
	err    error
}

// Conn returns the connection to a silo, dialing it if there is none.
func (n *Node) Conn(ctx context.Context, to ident.SiloID) (*Conn, error) {
	if c, ok := n.dialed.Load(to); ok {
		return c, nil
	}
	n.mu.Lock()
	if n.open.Err() != nil {
		n.mu.Unlock()
		return nil, notSent(to, errClosed)
	}
	if c, ok := n.dialed.Load(to); ok {
		n.mu.Unlock()
		return c, nil
	}
	d := n.dials[to]
	if d == nil {
		d = n.startDial(to)
	}
	n.mu.Unlock()

	select {
	case <-d.done:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, notSent(to, fmt.Errorf("while connecting: %w", ctx.Err()))
	}
}

// startDial needs n.mu.
func (n *Node) startDial(to ident.SiloID) *dial {
	ctx, cancel := context.WithCancelCause(n.open)
	d := &dial{cancel: cancel, done: make(chan struct{})}
	n.dials[to] = d
	n.running.Go(func() {
		defer cancel(nil)
		conn, err := n.connect(ctx, to)
		if err == nil {
			d.conn = conn
			close(d.done)
			return
		}
		d.err = notSent(to, err)
		close(d.done)
		pause.For(ctx, redialDelay)
		n.mu.Lock()
		delete(n.dials, to)
		n.mu.Unlock()
	})
	return d
}

// connect dials a silo, and on success replaces the dial with its connection.
func (n *Node) connect(ctx context.Context, to ident.SiloID) (*Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, errHandshakeTimeout)
	defer cancel()
	socket, err := n.cfg.Network.Dial(ctx, to.Addr())
	if err != nil {
		return nil, dialError(ctx, err)
	}
	s := n.newSession(socket, tls.Client)
	if err := s.within(ctx, func() error { return n.greet(s, to) }); err != nil {
		socket.Close()
		if ctx.Err() == nil && !errors.Is(err, ErrGone) {
			n.log.warn("handshake failed", "peer", to, "cause", err)
		}
		return nil, fmt.Errorf("handshake: %w", err)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() != nil { // Drop and Close cancel it under n.mu.
		socket.Close()
		return nil, context.Cause(ctx)
	}
	c := n.newConn(to, s)
	delete(n.dials, to)
	n.dialed.Store(to, c)
	n.run(c)
	return c, nil
}

func dialError(ctx context.Context, err error) error {
	const refusedOnWindows = syscall.Errno(10061) // WSAECONNREFUSED
	var timeout interface{ Timeout() bool }
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, refusedOnWindows):
		return fmt.Errorf("%w: %w", ErrGone, err)
	case errors.As(err, &timeout) && timeout.Timeout():
		return errHandshakeTimeout // The socket can see the deadline before ctx does.
	}
	return err
}
