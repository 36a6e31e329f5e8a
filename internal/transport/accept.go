package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/granary/granary/internal/pause"
)

const (
	// maxHandshakes bounds the connections that have yet to prove themselves.
	// More wait in the listener's backlog.
	maxHandshakes = 512
	// acceptRetryDelay follows a failure such as running out of file descriptors.
	acceptRetryDelay = 100 * time.Millisecond
)

func (n *Node) accept() {
	// Closing the node ends every handshake, and so frees a slot.
	slots := make(chan struct{}, maxHandshakes)
	for n.listening.Err() == nil {
		slots <- struct{}{}
		socket, err := n.cfg.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-slots
			n.log.warn("cannot accept connections", "cause", err)
			pause.For(n.listening, acceptRetryDelay)
			continue
		}
		n.running.Go(func() {
			defer func() { <-slots }()
			err := n.admit(socket)
			if err == nil {
				return
			}
			// A bare EOF is a health check, or a dialer that gave up.
			if !errors.Is(err, io.EOF) && !errors.Is(err, errClosed) {
				n.log.warn("refused a connection", "from", socket.RemoteAddr().String(), "cause", err)
			}
			socket.Close()
		})
	}
}

// admit makes a connection of an accepted socket. The dialer sends nothing until
// it has our hello, which leaves only once Close would find the connection. So a
// node that closes during a handshake loses no request.
func (n *Node) admit(socket net.Conn) error {
	ctx, cancel := context.WithTimeoutCause(n.listening, handshakeTimeout, errHandshakeTimeout)
	defer cancel()
	s := n.newSession(socket, tls.Server)
	var c *Conn
	err := s.within(ctx, func() error {
		peer, err := n.vet(s)
		if err == nil {
			c = n.newConn(peer.From, s)
			c.accepted, c.fromClient = true, peer.Client
			c.out.add(n.hello(peer.From))
		}
		return err
	})
	if err != nil {
		return err
	}

	n.mu.Lock()
	if n.listening.Err() != nil {
		n.mu.Unlock()
		return errClosed
	}
	if full := n.turnAway(); full != "" && c.fromClient {
		n.mu.Unlock()
		s.link.holding = false
		return errors.Join(errors.New(full), s.within(ctx, func() error { return s.writeHello(n.helloOrRefusal(c.peer, full)) }))
	}
	n.run(c)
	n.mu.Unlock()
	c.mu.Lock()
	c.unlockAndFlush()
	return nil
}
