// Package meter counts the calls that reach a silo's grains, for whoever is
// watching. It is off otherwise.
//
// It samples, so that calls on different cores share nothing that they write. In
// each window a method's first calls are all recorded. After that the odds halve
// with every batch of samples, and a sample counts for the calls that it stands
// for. So a quiet method is exact, even just after a burst, and the work for a busy
// one grows with the logarithm of its rate. Errors are always exact.
package meter

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/granary/granary/internal/ident"
)

// With these, up to 512 calls a second are exact, and above that a second's count
// has a standard error of about 3%.
const (
	window = 250 * time.Millisecond
	batch  = 128
)

// A Meter serves one silo through all its lives. It has no goroutine or timer.
type Meter struct {
	on    atomic.Bool
	id    uint64
	epoch time.Time

	_ [64]byte // keeps what samples write off the line that every call reads

	mu sync.Mutex
	// The latest spell of watching runs from since to until, both after the epoch.
	since, until time.Duration
	// earlier is the length of the spells before it.
	earlier time.Duration
	methods map[methodName]*Counter
	hot     hotGrains
}

type methodName struct{ grainType, method string }

// New returns a meter that is off.
func New() *Meter {
	return &Meter{id: rand.Uint64() | 1, epoch: time.Now(), methods: map[methodName]*Counter{}}
}

// On reports whether calls are to be counted.
func (m *Meter) On() bool { return m.on.Load() }

// Watch keeps the meter on for at least d from now.
func (m *Meter) Watch(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Since(m.epoch)
	if now > m.until {
		m.earlier += m.until - m.since
		m.since = now
	}
	m.until = max(m.until, now+min(max(d, 0), 1<<62))
	m.on.Store(now < m.until)
}

// Snapshot returns everything that has been counted so far.
func (m *Meter) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := Snapshot{Meter: m.id, Watched: m.earlier + min(time.Since(m.epoch), m.until) - m.since, Grains: m.hot.list()}
	for name, c := range m.methods {
		if failed := c.errors.Value(); c.successes+failed > 0 {
			s.Methods = append(s.Methods, Method{
				Type: name.grainType, Name: name.method, Calls: c.successes + failed, Errors: failed, Latency: c.latency.Add(Histogram{}),
			})
		}
	}
	s.sort()
	return s
}

// A Counter counts the calls of one method.
type Counter struct {
	meter     *Meter
	grainType string
	// odds is the end of the window, with its low bits replaced by the logarithm of
	// the number of calls to a sample.
	odds   atomic.Int64
	errors *xsync.Counter

	_ [64]byte

	// Guarded by the meter's lock.
	samples   int
	successes int64
	latency   Histogram

	_ [64]byte
}

const shiftMask = 63

// Counter returns the method's counter. Each is kept for good, so ask only for
// methods that the silo hosts.
func (m *Meter) Counter(grainType, method string) *Counter {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := methodName{grainType, method}
	if m.methods[name] == nil {
		m.methods[name] = &Counter{meter: m, grainType: grainType, errors: xsync.NewCounter()}
	}
	return m.methods[name]
}

// Sample says how many calls the one that arrives now stands for, which for most
// calls of a busy method is none.
func (c *Counter) Sample(now time.Time) (weight int64) {
	odds := c.odds.Load()
	if int64(now.Sub(c.meter.epoch)) >= odds {
		return 1
	}
	if weight = 1 << (odds & shiftMask); rand.Int64()&(weight-1) != 0 {
		return 0
	}
	return weight
}

// Record counts a call that has ended, with the weight that Sample gave it. It keeps
// no reference to key.
func (c *Counter) Record(key string, arrived time.Time, weight int64, failed bool) {
	if weight == 0 {
		if failed {
			c.errors.Inc()
		}
		return
	}
	m, took := c.meter, time.Since(arrived)
	began := arrived.Sub(m.epoch)
	m.mu.Lock()
	defer m.mu.Unlock()
	if began >= m.until {
		m.on.Store(false)
		return
	}
	if failed {
		c.errors.Inc()
	} else {
		c.successes += weight
	}
	c.latency.record(took, weight)
	m.hot.record(ident.GrainID{Type: c.grainType, Key: key}, began+took, took, weight, failed)
	c.adapt(began + took)
}

// adapt sets the odds after a sample.
func (c *Counter) adapt(now time.Duration) {
	odds := c.odds.Load()
	if c.samples++; int64(now) >= odds {
		c.samples = 1
		// A window ends with the watch, so that the next call turns the meter off.
		c.odds.Store(int64(min(now+window, c.meter.until)) &^ shiftMask)
	} else if c.samples%batch == 0 && odds&shiftMask < mostHalvings {
		c.odds.Store(odds + 1)
	}
}

// mostHalvings is past any rate that a machine can reach.
const mostHalvings = 20
