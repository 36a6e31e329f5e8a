// Package sim holds the in-memory network and store on which whole clusters run
// inside a testing/synctest bubble, with seeded faults. Every wait parks on a
// channel, so that virtual time can pass.
package sim

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A Network connects hosts with streams that behave like TCP. Create it inside
// the bubble that uses it. It starts no goroutine.
type Network struct {
	// mu guards the network and all its hosts, listeners and connections.
	mu       sync.Mutex
	random   *rand.Rand
	maxDelay time.Duration
	hosts    map[string]*Host
	blocked  map[[2]string]bool // from, to
	isolated map[string]bool
	healed   event
}

// NewNetwork returns a network with no delay and no faults.
func NewNetwork(seed uint64) *Network {
	return &Network{
		random:   rand.New(rand.NewPCG(seed, 0)),
		hosts:    map[string]*Host{},
		blocked:  map[[2]string]bool{},
		isolated: map[string]bool{},
	}
}

// Host returns the host with that name or IP address, starting it if it is new
// or was killed.
func (n *Network) Host(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.hosts[name] = &Host{network: n, name: name, listeners: map[string]*listener{}, conns: map[*conn]struct{}{}}
	}
	return n.hosts[name]
}

// SetDelay makes each later write and dial take a seeded time of up to longest.
// A connection's bytes stay in order.
func (n *Network) SetDelay(longest time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.maxDelay = longest
}

// Block silently holds what one host sends to another, until [Network.Heal].
// Dials hang in both directions, since they need both.
func (n *Network) Block(from, to *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocked[[2]string{from.name, to.name}] = true
}

// Partition blocks both directions between two hosts.
func (n *Network) Partition(a, b *Host) {
	n.Block(a, b)
	n.Block(b, a)
}

// Isolate partitions a host from every other, later ones included.
func (n *Network) Isolate(h *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated[h.name] = true
}

// Heal ends every partition, and delivers what was held.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.blocked)
	clear(n.isolated)
	for _, h := range n.hosts {
		for c := range h.conns {
			c.in.release()
			c.peer.in.changed.fire() // A blocked write may now learn that its peer has closed.
		}
	}
	n.healed.fire()
}

func (n *Network) holds(from, to string) bool {
	return from != to && (n.blocked[[2]string{from, to}] || n.isolated[from] || n.isolated[to])
}

// arrival returns when something that is sent now arrives.
func (n *Network) arrival() time.Time {
	if n.maxDelay <= 0 {
		return time.Now()
	}
	return time.Now().Add(time.Duration(n.random.Int64N(int64(n.maxDelay))))
}

// An event wakes those who wait for some state under Network.mu to change.
type event struct{ fired chan struct{} }

func (e *event) fire() {
	if e.fired != nil {
		close(e.fired)
		e.fired = nil
	}
}

// wait releases n.mu until e fires, done closes, or the time until comes, unless
// that is zero.
func (n *Network) wait(e *event, done <-chan struct{}, until time.Time) {
	if e.fired == nil {
		e.fired = make(chan struct{})
	}
	fired := e.fired
	n.mu.Unlock()
	defer n.mu.Lock()
	var timeout <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-fired:
	case <-done:
	case <-timeout:
	}
}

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
