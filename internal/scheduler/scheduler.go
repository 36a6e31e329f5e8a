// Package scheduler decides when a grain's code runs. It knows no network and
// no grain type.
//
// There are two levels. Admission decides which requests are open together: a
// [Gate] holds one grain's waiting calls and admits them, first come first
// served, to a [Seat], which is one activation. The turn decides which open
// request runs: it belongs to one goroutine at a time, and changes hands only
// where that goroutine waits through the runtime.
//
// An idle seat has no goroutine, channel or timer. A caller that finds it free
// takes the turn under the gate's lock and runs the method itself. A request is
// admitted and given the turn in one step, so a request that has not run is
// always still in a line, where it can expire or be sent elsewhere.
package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/gopool"
)

const (
	// DefaultTimeout ends a request whose caller set no deadline.
	DefaultTimeout = 30 * time.Second
	// SweepEvery is how often [Scheduler.Sweep] must be called. Waiting calls
	// have no timers of their own, so it is the precision of their timeouts.
	SweepEvery = 100 * time.Millisecond
)

// A Lease is the silo's right to start and resume turns.
type Lease interface {
	Holds(now time.Time) bool
	// Wait returns nil once the lease holds again, and an error when ctx ends
	// or the lease is over for good.
	Wait(ctx context.Context) error
}

// Limits bound the calls that wait for a grain.
type Limits struct {
	GrainCalls, GrainBytes int
	SiloCalls, SiloBytes   int
	// Depth bounds a chain of calls that wait for one another.
	Depth int
}

// Config is what a Scheduler needs from its silo.
type Config struct {
	Lease  Lease
	Limits Limits
	Pool   *gopool.Pool
	// OnDeadlock is told of each cycle that was broken. It must not block.
	OnDeadlock func(error)
}

// An Instant is a reading of a Scheduler's monotonic clock. It takes a third
// of the room of a time.Time.
type Instant time.Duration

// Add returns the instant d after i, or the last instant there is.
func (i Instant) Add(d time.Duration) Instant {
	if sum := i + Instant(d); d <= 0 || sum > i {
		return sum
	}
	return never
}

const never = Instant(1<<63 - 1)

// A Scheduler holds what the gates of one silo share.
type Scheduler struct {
	Config
	epoch time.Time
	// coarse is the time of the last sweep, for those who must not pay for
	// reading the clock.
	coarse atomic.Int64
	// arrived is about when the last call was submitted.
	arrived atomic.Int64

	_ [64]byte // keeps what waiting calls write off the line that every call reads

	waitingCalls, waitingBytes atomic.Int64
	tickets                    sync.Pool

	crowded gopool.Striped[crowd]
	// late is that of the calls that wait for a core.
	late lateSpell

	mu     sync.Mutex
	chases chases
	// stacks serves deadlock probes, and shown serves operators.
	stacks, shown atomic.Pointer[recentStacks]
}

// New returns a Scheduler whose owner calls [Scheduler.Sweep] on time.
func New(config Config) *Scheduler {
	s := &Scheduler{Config: config, epoch: time.Now()}
	s.tickets.New = func() any { return &ticket{wake: make(chan bool, 2)} }
	return s
}

// At converts a reading of time.Now.
func (s *Scheduler) At(now time.Time) Instant { return Instant(now.Sub(s.epoch)) }

// Now reads the clock.
func (s *Scheduler) Now() Instant { return Instant(time.Since(s.epoch)) }

// Waiting returns the number of calls in line at all gates.
func (s *Scheduler) Waiting() int { return int(s.waitingCalls.Load()) }

// Sweep fails the waiting calls whose time is up, and looks for deadlocks
// among the rest.
func (s *Scheduler) Sweep() {
	now := s.Now()
	s.coarse.Store(int64(now))
	s.mu.Lock()
	s.chases.age(now)
	s.mu.Unlock()
	s.forgetStacks(now)
	for c := range s.crowded.All {
		for _, g := range c.takeAll() {
			if g.expire(now) {
				c.add(g)
				g.suspect(now)
			}
		}
	}
}

// A crowd lists gates that have a queue.
type crowd struct {
	mu    sync.Mutex
	gates []*Gate
}

func (c *crowd) add(g *Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gates = append(c.gates, g)
}

func (c *crowd) takeAll() (gates []*Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gates, c.gates = c.gates, nil
	return gates
}
