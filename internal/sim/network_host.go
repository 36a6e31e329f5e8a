package sim

import (
	"context"
	"net"
	"strconv"
	"syscall"
	"time"
)

// A Host is one life of a process with an address of its own. It is a
// transport.Network.
type Host struct {
	network   *Network
	name      string
	killed    bool
	wakes     time.Time // the end of its pause
	traffic   Traffic
	ports     int                  // how many have been assigned
	listeners map[string]*listener // by port
	conns     map[*conn]struct{}
}

// Listen listens on a port of this host, whatever host addr names. Port 0 picks
// a free one. A listener on 0.0.0.0 gives that as its address, as a real one does.
func (h *Host) Listen(addr string) (net.Listener, error) {
	name, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	if name != "0.0.0.0" {
		name = h.name
	}
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	switch {
	case h.killed:
		return nil, opError("listen", addr, syscall.ENETDOWN)
	case port == "0" || port == "":
		port = h.freePort()
	case h.listeners[port] != nil:
		return nil, opError("listen", addr, syscall.EADDRINUSE)
	}
	h.listeners[port] = &listener{host: h, name: name, port: port}
	return h.listeners[port], nil
}

func (h *Host) freePort() string {
	const first = 40000
	for {
		h.ports++
		if port := strconv.Itoa(first + h.ports); h.listeners[port] == nil {
			return port
		}
	}
}

// Dial connects to a listener. It is refused if there is none, and hangs while a
// partition is in the way.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	h.traffic.Dials++
	for due := n.arrival(); ; {
		due = h.whenAwake(n.hosts[name].whenAwake(due))
		switch {
		case ctx.Err() != nil:
			return nil, opError("dial", addr, ctx.Err())
		case h.killed:
			return nil, opError("dial", addr, syscall.ENETDOWN)
		case time.Now().Before(due):
			n.wait(&n.healed, ctx.Done(), due)
		case n.holds(h.name, name) || n.holds(name, h.name):
			n.wait(&n.healed, ctx.Done(), time.Time{})
		case n.hosts[name] == nil || n.hosts[name].listeners[port] == nil:
			return nil, opError("dial", addr, syscall.ECONNREFUSED)
		default:
			return n.hosts[name].listeners[port].connect(h), nil
		}
	}
}

// Pause holds, for d, all that the host sends or is sent, dials included.
func (h *Host) Pause(d time.Duration) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.wakes = h.whenAwake(time.Now().Add(d))
}

// whenAwake returns t, or the end of the host's pause if that is later.
func (h *Host) whenAwake(t time.Time) time.Time {
	if h != nil && h.wakes.After(t) {
		return h.wakes
	}
	return t
}

// Traffic is what a host has sent since it started.
type Traffic struct {
	// Dials includes those that failed.
	Dials, Writes, Bytes int
}

// Traffic returns what the host has sent.
func (h *Host) Traffic() Traffic {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	return h.traffic
}

// Sent returns how many bytes the host has written.
func (h *Host) Sent() int { return h.Traffic().Bytes }

// Connections returns how many connections the host has open, dialled or accepted.
func (h *Host) Connections() int {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	return len(h.conns)
}

// Break resets all the host's connections. Bytes on their way may be lost.
func (h *Host) Break() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.reset()
}

// Kill ends the host as a signal ends a process: its connections are reset, its
// ports refuse, and it can neither listen nor dial again. To model a machine that
// falls silent, isolate it first.
func (h *Host) Kill() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if h.killed {
		return
	}
	h.killed = true
	delete(h.network.hosts, h.name)
	h.reset()
	for _, l := range h.listeners {
		l.close()
	}
	h.network.healed.fire() // Its dials stop hanging.
}

func (h *Host) reset() {
	for c := range h.conns {
		c.shut(syscall.ECONNRESET, syscall.ECONNRESET)
	}
}

type listener struct {
	host    *Host
	name    string
	port    string
	backlog []*conn
	closed  bool
	changed event
}

func (l *listener) connect(from *Host) *conn {
	near := &conn{host: from, addr: address(net.JoinHostPort(from.name, from.freePort()))}
	far := &conn{host: l.host, addr: address(net.JoinHostPort(l.host.name, l.port)), peer: near}
	near.peer = far
	from.conns[near], l.host.conns[far] = struct{}{}, struct{}{}
	l.backlog = append(l.backlog, far)
	l.changed.fire()
	return near
}

func (l *listener) Addr() net.Addr { return address(net.JoinHostPort(l.name, l.port)) }

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed {
		if len(l.backlog) > 0 {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		n.wait(&l.changed, nil, time.Time{})
	}
	return nil, opError("accept", l.Addr().String(), net.ErrClosed)
}

func (l *listener) Close() error {
	l.host.network.mu.Lock()
	defer l.host.network.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.closed {
		return
	}
	l.closed = true
	delete(l.host.listeners, l.port)
	for _, c := range l.backlog {
		c.shut(net.ErrClosed, syscall.ECONNRESET)
	}
	l.changed.fire()
}

type address string

func (address) Network() string  { return "sim" }
func (a address) String() string { return string(a) }

func opError(op, addr string, err error) error {
	return &net.OpError{Op: op, Net: "sim", Addr: address(addr), Err: err}
}
