// Package simcluster runs real silos over a simulated network and store. It is
// what package granarytest shows users, with the controls that Granary's own
// tests need besides.
package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// Config describes a test cluster.
type Config struct {
	// Silos is how many to start with. The default is 1.
	Silos int
	// Grains are the types that each silo hosts.
	Grains []granary.GrainType
	// Configure, if set, adjusts each silo's settings before it starts.
	Configure func(*granary.Config)
	// CopyLocally lets local calls take their usual path, and not the codec's.
	CopyLocally bool
}

// A Cluster is the silos of one test. Its methods fail the test if they cannot
// do their job.
type Cluster struct {
	t       *testing.T
	config  Config
	network *sim.Network
	store   *memory.Store
	// skew is how far Advance has moved the grains' clock.
	skew atomic.Int64

	mu      sync.Mutex
	members []*member
	hosts   int
}

// A member is a silo with its own ways to the network and the store.
type member struct {
	public *granary.Silo
	silo   *silo.Silo
	host   *sim.Host
	store  *sim.Store
}

// Run starts a cluster in a synctest bubble, runs fn, and stops the cluster. Make
// channels and goroutines inside fn, and let every goroutine end.
func Run(t *testing.T, config Config, fn func(*testing.T, *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{t: t, config: config, network: sim.NewNetwork(1), store: memory.New()}
		t.Cleanup(c.close)
		for range cmp.Or(config.Silos, 1) {
			c.Add()
		}
		synctest.Wait() // until every silo has heard of the others
		fn(t, c)
	})
}

// patience bounds, in virtual time, what the cluster's methods wait for.
const patience = 2 * time.Minute

// Add starts another silo. It hosts the given types or, if that is nil, those of
// the Config.
func (c *Cluster) Add(grains ...granary.GrainType) *granary.Silo {
	c.t.Helper()
	if grains == nil {
		grains = c.config.Grains
	}
	c.mu.Lock()
	name := fmt.Sprint("silo", c.hosts)
	c.hosts++
	c.mu.Unlock()
	m := &member{host: c.network.Host(name), store: sim.NewStore(c.store)}
	config := granary.Config{
		Store: m.store, Grains: grains, Listen: name + ":4100",
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if c.config.Configure != nil {
		c.config.Configure(&config)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	m.public, err = granary.Start(silo.WithEnvironment(ctx, silo.Environment{
		Network: m.host, Now: c.now, AlwaysEncode: !c.config.CopyLocally, Started: func(s *silo.Silo) { m.silo = s },
	}), config)
	if err != nil {
		c.t.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	return m.public
}

func (c *Cluster) all() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members)
}

// Silo returns the i-th silo that was started, counting from 0. A silo keeps its
// number after it has stopped.
func (c *Cluster) Silo(i int) *granary.Silo {
	c.t.Helper()
	members := c.all()
	if i < 0 || i >= len(members) {
		c.t.Fatalf("granarytest: there is no silo %d; %d were started", i, len(members))
	}
	return members[i].public
}

func (c *Cluster) member(s *granary.Silo) *member {
	c.t.Helper()
	for _, m := range c.all() {
		if m.public == s {
			return m
		}
	}
	c.t.Fatal("granarytest: the silo is not one of this cluster's")
	return nil
}

// Stop stops a silo gracefully. To see the error of a stop that cannot finish,
// call the silo's own Stop.
func (c *Cluster) Stop(s *granary.Silo) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := c.member(s).public.Stop(ctx); err != nil {
		c.t.Error(err)
	}
}

// Kill ends a silo as kill -9 would: no hook runs, and its peers must find out.
func (c *Cluster) Kill(s *granary.Silo) {
	c.t.Helper()
	m := c.member(s)
	m.store.Cut()
	m.host.Kill()
	m.silo.Kill()
}

// Isolate cuts a silo off from its peers and from the store, until [Cluster.Heal].
func (c *Cluster) Isolate(s *granary.Silo) {
	c.t.Helper()
	m := c.member(s)
	m.store.Cut()
	c.network.Isolate(m.host)
}

// Heal ends every isolation. A silo that was evicted meanwhile rejoins by itself,
// under a new ID.
func (c *Cluster) Heal() {
	c.network.Heal()
	for _, m := range c.all() {
		if m.silo.Running() {
			m.store.Heal()
		}
	}
}

// Advance moves the clock of [granary.Grain.Now] forward at once. No virtual time
// passes, so no timer fires and no call times out; for those, use time.Sleep.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 {
		c.t.Fatalf("granarytest: Advance(%v): time cannot go back", d)
	}
	c.skew.Add(int64(d))
}

func (c *Cluster) now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// Store returns the store that the silos share, free of any fault.
func (c *Cluster) Store() store.Store { return c.store }

// StoreOf returns one silo's path to the store, for scripting its faults.
func (c *Cluster) StoreOf(s *granary.Silo) *sim.Store { return c.member(s).store }

// HostOf returns one silo's place on the network.
func (c *Cluster) HostOf(s *granary.Silo) *sim.Host { return c.member(s).host }

// Network returns the network between the silos.
func (c *Cluster) Network() *sim.Network { return c.network }

// Audit checks that every grain has at most one activation, and that the
// directory lists exactly those. It waits for the cluster to settle first, so
// call it with no isolation in force and no calls being made.
func (c *Cluster) Audit() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var running []*silo.Silo
	for _, m := range c.all() {
		if m.silo.Running() {
			running = append(running, m.silo)
		}
	}
	return silo.Audit(ctx, running)
}

func (c *Cluster) close() {
	c.Heal()
	for _, m := range c.all() {
		c.Stop(m.public)
	}
	for _, m := range c.all() {
		_ = m.store.Close() // it only waits
	}
}
