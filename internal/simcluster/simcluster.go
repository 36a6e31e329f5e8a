// Package simcluster runs real silos over a simulated network and store. It is
// what package granarytest shows users, with the controls that Granary's own
// tests need besides.
package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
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
	clients []*member
	// hosts and connects number the hosts of silos and of clients.
	hosts, connects int
	// paths has every way to the store, those of failed starts included.
	paths []*sim.Store
	storm *storm
}

// A member is a silo or a client, with its own ways to the network and the store.
type member struct {
	public granary.Caller
	silo   *silo.Silo // nil for a client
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
	bubble.Test(t, func(t *testing.T) {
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
	c.mu.Lock()
	host = cmp.Or(host, fmt.Sprint("silo", c.hosts))
	c.hosts++
	c.mu.Unlock()
	m, config := c.newMember(host, grains)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s, err := granary.Start(silo.WithEnvironment(ctx, silo.Environment{
		Network: m.host, Now: c.now, AlwaysEncode: !c.config.CopyLocally, Started: func(s *silo.Silo) { m.silo = s },
	}), config)
	if err != nil {
		return nil, err
	}
	m.public = s
	c.enlist(&c.members, m)
	return s, nil
}

// newMember also returns the settings of a silo on that host.
func (c *Cluster) newMember(host string, grains []granary.GrainType) (*member, granary.Config) {
	m := &member{store: sim.NewStore(c.config.Store), host: c.network.Host(host)}
	c.mu.Lock()
	c.paths = append(c.paths, m.store)
	c.mu.Unlock()
	config := granary.Config{
		Store: m.store, Grains: grains, Listen: host + ":4100",
		Logger: m.logger(c.t.Output()),
	}
	if c.config.Configure != nil {
		c.config.Configure(&config)
	}
	return m, config
}

func (c *Cluster) enlist(list *[]*member, m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, m)
	c.storm.reach(m)
}

func (c *Cluster) silos() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members)
}

// all returns the clients, and then the silos.
func (c *Cluster) all() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat(c.clients, c.members)
}

// Silo counts stopped silos too.
func (c *Cluster) Silo(i int) *granary.Silo {
	c.t.Helper()
	members := c.silos()
	if i < 0 || i >= len(members) {
		c.t.Fatalf("granarytest: there is no silo %d; %d were started", i, len(members))
	}
	return members[i].public.(*granary.Silo)
}

func (c *Cluster) member(s granary.Caller) *member {
	c.t.Helper()
	for _, m := range c.all() {
		if m.public == s {
			return m
		}
	}
	c.t.Fatal("granarytest: the silo or client is not one of this cluster's")
	return nil
}

// Stop fails the test if the stop does not finish.
func (c *Cluster) Stop(s *granary.Silo) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.member(s) // it must be ours
	if err := s.Stop(ctx); err != nil {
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

// StoreOf returns a silo's or client's path to the store, for scripting its faults.
func (c *Cluster) StoreOf(s granary.Caller) *sim.Store { return c.member(s).store }

// PartsOf returns what lies behind a silo, for planting faults in it.
func (c *Cluster) PartsOf(s *granary.Silo) *silo.Silo { return c.member(s).silo }

// HostOf returns a silo's or client's place on the network.
func (c *Cluster) HostOf(s granary.Caller) *sim.Host { return c.member(s).host }

// Network returns the network between the silos.
func (c *Cluster) Network() *sim.Network { return c.network }

// Audit runs [silo.Audit] on the silos that are running.
func (c *Cluster) Audit() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var running []*silo.Silo
	for _, m := range c.silos() {
		if m.silo.Running() {
			running = append(running, m.silo)
		}
	}
	return silo.Audit(ctx, running)
}

func (c *Cluster) close() {
	c.Heal()
	for _, m := range c.all() {
		switch public := m.public.(type) {
		case *granary.Client:
			_ = public.Close() // it says only that a silo was slow, as the test may have made one
		case *granary.Silo:
			c.Stop(public)
		}
	}
	for _, path := range c.paths {
		_ = path.Close() // it only waits
	}
	if c.config.Stopped != nil {
		c.config.Stopped(c.t)
	}
}
