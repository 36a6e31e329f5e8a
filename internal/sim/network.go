// Package sim holds the in-memory network and store on which whole clusters run
// inside a testing/synctest bubble, with seeded faults. Every wait parks on a
// channel, so that virtual time can pass.
package sim

import (
	"math/rand/v2"
	"sync"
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
