// Package granarytest runs a whole cluster inside a test.
//
// The silos are real. Their network and store are in memory, and time is the
// virtual time of [testing/synctest]: a test that sleeps for an hour takes a
// moment, and sees every timer and timeout that an hour brings. Every call is
// encoded, so a type that cannot travel fails here and not in production.
package granarytest

import (
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

// Config describes a test cluster.
type Config struct {
	// Silos is how many to start with. The default is 1.
	Silos int
	// Grains are the types that each silo hosts.
	Grains []granary.GrainType
	// Configure, if set, adjusts each silo's settings before it starts: its
	// filters, limits or logger, say. By default warnings go to the test's log.
	// It runs for each client too, which takes the settings that clients have.
	Configure func(*granary.Config)
}

// A Cluster is the silos of one test. Its methods fail the test if they cannot
// do their job.
type Cluster struct{ cluster *simcluster.Cluster }

// Run starts a cluster in a synctest bubble, runs fn, and stops the cluster. Make
// channels and goroutines inside fn, and let every goroutine end.
//
// Under the race detector GOMAXPROCS is 1 meanwhile, since parallel timers of one
// bubble can crash the detector.
func Run(t *testing.T, config Config, fn func(*testing.T, *Cluster)) {
	t.Helper()
	simcluster.Run(t, simcluster.Config{Silos: config.Silos, Grains: config.Grains, Configure: config.Configure},
		func(t *testing.T, c *simcluster.Cluster) { fn(t, &Cluster{c}) })
}

// Silo returns the i-th silo that was started, counting from 0. A silo keeps its
// number after it has stopped.
func (c *Cluster) Silo(i int) *granary.Silo { return c.cluster.Silo(i) }

// Add starts another silo. It hosts the given types, or else those of the Config.
func (c *Cluster) Add(grains ...granary.GrainType) *granary.Silo { return c.cluster.Add(grains...) }

// AddCaller starts another silo that hosts nothing, as a front end would.
func (c *Cluster) AddCaller() *granary.Silo { return c.cluster.Add([]granary.GrainType{}...) }

// Connect returns a client of the cluster, which is closed when the test ends.
func (c *Cluster) Connect() *granary.Client { return c.cluster.Connect() }

// Stop stops a silo gracefully. To see the error of a stop that cannot finish,
// call the silo's own Stop.
func (c *Cluster) Stop(s *granary.Silo) { c.cluster.Stop(s) }

// Advance moves the clock of [granary.Grain.Now] and of reminders forward at once.
// No virtual time passes, so no timer fires and no call times out; for those, and to
// let reminders arrive, use time.Sleep.
func (c *Cluster) Advance(d time.Duration) { c.cluster.Advance(d) }

// Audit checks that every grain has at most one activation, and that the
// directory lists exactly those. It waits for the cluster to settle first, so
// call it with no fault in force and no calls being made.
func (c *Cluster) Audit() error { return c.cluster.Audit() }
