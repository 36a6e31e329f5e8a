package simcluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary"
)

// Kill cuts a silo's or client's ways out first, so that its end tells nobody anything.
func (c *Cluster) Kill(s granary.Caller) {
	c.t.Helper()
	m := c.member(s)
	m.killed.Store(true)
	m.store.Cut()
	m.host.Kill()
	if client, ok := s.(*granary.Client); ok {
		_ = client.Close() // whatever it reports, a killed process would not
	} else {
		m.silo.Kill()
	}
}

// Isolate fails the silo's store operations, and holds its messages.
func (c *Cluster) Isolate(s granary.Caller) {
	c.t.Helper()
	m := c.member(s)
	m.store.Cut()
	c.network.Isolate(m.host)
}

// Pause holds the silo's store operations and its messages.
func (c *Cluster) Pause(s granary.Caller, d time.Duration) {
	c.t.Helper()
	c.member(s).pause(d)
}

func (m *member) pause(d time.Duration) {
	m.store.Pause(d)
	m.host.Pause(d)
}

// Heal also ends what was done through [Cluster.Network] and a store's Cut.
func (c *Cluster) Heal() {
	c.calm()
	c.network.Heal()
	for _, m := range c.all() {
		if !m.killed.Load() {
			m.store.Heal()
		}
	}
}

// Faults mirrors granarytest.Faults.
type Faults struct {
	NetworkDelay    time.Duration
	DisconnectEvery time.Duration
	PauseEvery      time.Duration
	StoreFaults     float64
	LongestStall    time.Duration
}

// A storm is one Shake.
type storm struct {
	Faults
	// seeds gives each source of faults its own. Cluster.mu guards it.
	seeds   *rand.Rand
	end     context.CancelFunc
	strikes sync.WaitGroup
}

// Shake reaches a later silo once that has started.
func (c *Cluster) Shake(f Faults) {
	c.t.Helper()
	if min(f.NetworkDelay, f.DisconnectEvery, f.PauseEvery, f.LongestStall) < 0 || !(f.StoreFaults >= 0 && f.StoreFaults <= 1) {
		c.t.Fatalf("granarytest: Shake(%+v): durations cannot be negative, and StoreFaults is from 0 to 1", f)
	}
	f.LongestStall = cmp.Or(f.LongestStall, 15*time.Second)
	c.calm()
	ctx, end := context.WithCancel(context.Background())
	s := &storm{Faults: f, seeds: rand.New(rand.NewPCG(c.Seed(), 0)), end: end}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.storm = s
	c.network.SetDelay(f.NetworkDelay)
	for _, m := range slices.Concat(c.members, c.clients) {
		s.reach(m)
	}
	c.strike(ctx, f.DisconnectEvery, func(m *member, _ *rand.Rand) { m.host.Break() })
	c.strike(ctx, f.PauseEvery, func(m *member, r *rand.Rand) { m.pause(time.Duration(r.Int64N(int64(f.LongestStall)))) })
}

func (s *storm) reach(m *member) {
	if s != nil {
		m.store.Shake(s.seeds.Uint64(), s.StoreFaults, s.LongestStall)
	}
}

// strike hits a running silo or client, at random times with the given mean, until ctx ends.
func (c *Cluster) strike(ctx context.Context, every time.Duration, hit func(*member, *rand.Rand)) {
	if every == 0 {
		return
	}
	random := rand.New(rand.NewPCG(c.storm.seeds.Uint64(), 0))
	c.storm.strikes.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Duration(random.ExpFloat64() * float64(every))):
			}
			if running := slices.DeleteFunc(c.all(), func(m *member) bool { return !m.running() }); len(running) > 0 {
				hit(running[random.IntN(len(running))], random)
			}
		}
	})
}

// calm ends the storm, if there is one.
func (c *Cluster) calm() {
	c.mu.Lock()
	s := c.storm
	c.storm = nil
	c.mu.Unlock()
	if s == nil {
		return
	}
	s.end()
	s.strikes.Wait()
	c.network.SetDelay(0)
	for _, m := range c.all() {
		m.store.Shake(0, 0, 0)
	}
}
