// Package transport carries requests, replies and one-way messages between
// silos, over one connection from each silo to each peer that it calls.
//
// It never repeats a message, and each of its errors says whether the peer may
// have seen one: see [ErrNotSent] and [ErrLost].
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/granary/granary/internal/ident"
)

// A Network is where connections come from. Dialing a port on which nothing
// listens fails with [syscall.ECONNREFUSED].
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// TCP is the real network.
var TCP Network = tcp{}

type tcp struct{}

func (tcp) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

func (tcp) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// A Service selects a handler on the peer. The layers above choose the numbers.
type Service uint8

// A Message is what a request or a reply carries. Every send copies it before
// returning.
type Message struct {
	// Meta costs nothing when empty.
	Meta map[string]string
	Body []byte
}

// The limits of one message. MaxMetaBytes counts four bytes for each entry
// beside its key and value.
const (
	MaxBodyBytes = 17 << 20
	MaxMetaBytes = 1<<16 - 1
)

// A Handler serves the requests of one service. It runs on the connection's
// reader, in arrival order, and must not block.
type Handler func(Request)

// A Request is a message from a peer. Its Body is valid only until the handler
// returns; its Meta may be kept.
type Request struct {
	Conn *Conn
	// ID is for [Conn.Reply], or 0 if no reply is expected.
	ID uint64
	Message
}

// Config describes a [Node].
type Config struct {
	Self    ident.SiloID
	Cluster string
	// Client marks a node that is no member. Silos never report its loss, and hang
	// up on it if it falls silent.
	Client bool
	// MaxClients bounds the connections from clients. It defaults to 10,000.
	MaxClients int
	// Listener is closed by the node. Without one, the node only dials.
	Listener net.Listener
	// Network defaults to [TCP].
	Network Network
	// TLS serves both roles, and must verify the peer in each. Only tests and
	// simulations may leave it nil, which sends plain text to anyone.
	TLS      *tls.Config
	Handlers map[Service]Handler

	// View returns this silo's view number, which never falls. Whenever it has
	// risen, the peer's SawView hears of it before the next message arrives.
	// Both are optional, and must not block.
	View    func() uint64
	SawView func(uint64)
	// Lost, if set, is told that a connection to or from a silo broke, other
	// than by a graceful close or by this node's own doing. It must not block.
	Lost func(ident.SiloID)
	// Logger defaults to none.
	Logger *slog.Logger
}

// The two outcomes. Every error of a dial or a send matches exactly one.
var (
	// ErrNotSent means that the peer's handler never saw the message and never will.
	ErrNotSent = errors.New("not sent")
	// ErrLost means that the peer's handler may have seen the message.
	ErrLost = errors.New("no reply")
)

// Causes, which an error matches beside its outcome. Others are a context's
// error, fault.ErrOverloaded, and fault.ErrStopped once this node is closing.
var (
	// ErrGone means that the peer has ended or is ending: its port refuses
	// connections, another silo answers there, it is closing, or it was dropped.
	ErrGone = errors.New("the silo is gone")
	// ErrUnreachable means that a dial timed out, which says nothing of whether
	// the peer lives.
	ErrUnreachable = errors.New("the silo is unreachable")
	// ErrTooLarge means that a message is over [MaxBodyBytes] or [MaxMetaBytes].
	ErrTooLarge = errors.New("message too large")
)

func notSent(to ident.SiloID, cause error) error {
	return fmt.Errorf("%w to silo %s: %w", ErrNotSent, ident.Printable(to.String()), cause)
}

func lost(to ident.SiloID, cause error) error {
	return fmt.Errorf("%w from silo %s: %w", ErrLost, ident.Printable(to.String()), cause)
}
