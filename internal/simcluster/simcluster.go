// Package simcluster runs real silos over a simulated network and store. It is
// what package granarytest shows users, with the controls that Granary's own
// tests need besides.
package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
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

// Config is granarytest's, and more.
type Config struct {
	Silos     int
	Grains    []granary.GrainType
	Configure func(*granary.Config)

	// CopyLocally lets local calls take their usual path, and not the codec's.
	CopyLocally bool
	// Seed, if not 0, is used in place of one from [SeedVariable] or chance.
	Seed uint64
	// Store, if set, is shared in place of a fresh one in memory.
	Store store.Store
	// Stopped, if set, runs once every silo has stopped and every commit has landed.
	Stopped func(*testing.T)
}

// A Cluster does the work of a granarytest.Cluster, which documents the methods
// that the two share.
type Cluster struct {
	t       *testing.T
	config  Config
	network *sim.Network
	// skew is how far Advance has moved the grains' clock.
	skew atomic.Int64
	// seedMatters is set once the test has drawn on the seed.
	seedMatters atomic.Bool

	mu      sync.Mutex
	members []*member
	hosts   int
	// paths has every way to the store, those of failed starts included.
	paths []*sim.Store
	storm *storm
}

// A member is a silo with its own ways to the network and the store.
type member struct {
	public *granary.Silo
	silo   *silo.Silo
	host   *sim.Host
	store  *sim.Store
	killed atomic.Bool
}

// Run gives fn a cluster in a bubble.
func Run(t *testing.T, config Config, fn func(*testing.T, *Cluster)) {
	t.Helper()
	if config.Seed == 0 {
		config.Seed = ChooseSeed(t, rand.Uint64N(1e9)+1)
	}
	synctest.Test(t, func(t *testing.T) {
		if config.Store == nil {
			config.Store = memory.New()
		}
		c := &Cluster{t: t, config: config, network: sim.NewNetwork(config.Seed)}
		t.Cleanup(c.reportSeed)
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

// Add takes nil for the types of the Config, and an empty slice for none.
func (c *Cluster) Add(grains ...granary.GrainType) *granary.Silo {
	c.t.Helper()
	s, err := c.Start("", grains...)
	if err != nil {
		c.t.Fatal(err)
	}
	return s
}

// Start is Add for a start that may fail, on the named host or else a new one.
func (c *Cluster) Start(host string, grains ...granary.GrainType) (*granary.Silo, error) {
	if grains == nil {
		grains = c.config.Grains
	}
	m := &member{store: sim.NewStore(c.config.Store)}
	c.mu.Lock()
	host = cmp.Or(host, fmt.Sprint("silo", c.hosts))
	c.hosts++
	c.paths = append(c.paths, m.store)
	c.mu.Unlock()
	m.host = c.network.Host(host)
	config := granary.Config{
		Store: m.store, Grains: grains, Listen: host + ":4100",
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
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	c.storm.reach(m)
	return m.public, nil
}

func (c *Cluster) all() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members)
}

// Silo counts stopped silos too.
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

// Stop fails the test if the stop does not finish.
func (c *Cluster) Stop(s *granary.Silo) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := c.member(s).public.Stop(ctx); err != nil {
		c.t.Error(err)
	}
}

// Advance skews the grains' clock.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 {
		c.t.Fatalf("granarytest: Advance(%v): time cannot go back", d)
	}
	c.skew.Add(int64(d))
}

func (c *Cluster) now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// Store returns the store that the silos share, free of any fault.
func (c *Cluster) Store() store.Store { return c.config.Store }

// StoreOf returns one silo's path to the store, for scripting its faults.
func (c *Cluster) StoreOf(s *granary.Silo) *sim.Store { return c.member(s).store }

// HostOf returns one silo's place on the network.
func (c *Cluster) HostOf(s *granary.Silo) *sim.Host { return c.member(s).host }

// Network returns the network between the silos.
func (c *Cluster) Network() *sim.Network { return c.network }

// Audit runs [silo.Audit] on the silos that are running.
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
	for _, path := range c.paths {
		_ = path.Close() // it only waits
	}
	if c.config.Stopped != nil {
		c.config.Stopped(c.t)
	}
}
