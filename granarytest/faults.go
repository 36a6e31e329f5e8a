package granarytest

import (
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

// Kill ends a silo or a client as kill -9 would: no hook runs, and its peers must
// find out.
func (c *Cluster) Kill(s granary.Caller) { c.cluster.Kill(s) }

// Isolate cuts a silo or a client off from all the others and from the store,
// until [Cluster.Heal].
func (c *Cluster) Isolate(s granary.Caller) { c.cluster.Isolate(s) }

// Pause makes the network and store operations of a silo or a client hang for d,
// and returns at once. Its goroutines and timers keep running.
func (c *Cluster) Pause(s granary.Caller, d time.Duration) { c.cluster.Pause(s, d) }

// Faults are what [Cluster.Shake] does at random. A zero field means none. They
// strike clients as they do silos.
type Faults struct {
	// NetworkDelay is the longest that a message between silos takes.
	NetworkDelay time.Duration
	// DisconnectEvery is the mean time until some silo loses its connections.
	DisconnectEvery time.Duration
	// PauseEvery is the mean time until some silo is paused.
	PauseEvery time.Duration
	// StoreFaults is the share, from 0 to 1, of store operations that are slow,
	// fail, commit after they have failed, or commit and lose their reply.
	StoreFaults float64
	// LongestStall bounds a pause, and the delay of a store fault. The default is
	// 15 seconds, which is enough to get a silo evicted.
	LongestStall time.Duration
}

// Shake injects faults, drawn from [Cluster.Seed], until [Cluster.Heal] or the
// next Shake.
func (c *Cluster) Shake(faults Faults) { c.cluster.Shake(simcluster.Faults(faults)) }

// Heal ends every isolation, and the faults of [Cluster.Shake]. A pause or a late
// commit that has begun runs its course. A silo that was evicted meanwhile rejoins
// by itself, under a new ID.
func (c *Cluster) Heal() { c.cluster.Heal() }

// Seed returns the seed of the faults, for the test's own random choices. It comes
// from the environment variable GRANARY_SEED, or else is new for each run. A test
// that fails after Seed or Shake prints it.
//
// The seed does not fix the order of goroutines, so a rerun may take several tries.
func (c *Cluster) Seed() uint64 { return c.cluster.Seed() }
