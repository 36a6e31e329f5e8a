package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/internal/simcluster"
)

// pick returns a silo that is running, or now and then one that is stopping.
func (s *simulation) pick(r *rand.Rand) *granary.Silo {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := r.IntN(1 << 20)
	if len(s.doomed) > 0 && r.IntN(8) == 0 {
		return s.doomed[n%len(s.doomed)]
	}
	return s.silos[n%len(s.silos)]
}

// pickCaller is pick, or else the client.
func (s *simulation) pickCaller(r *rand.Rand) granary.Caller {
	if r.IntN(3) == 0 {
		return s.client
	}
	return s.pick(r)
}

func nameOf(c granary.Caller) string {
	if silo, ok := c.(*granary.Silo); ok {
		return silo.ID().String()
	}
	return "the client"
}

// doom takes a silo off the list, unless it is the last.
func (s *simulation) doom(victim *granary.Silo) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(s.silos), func(other *granary.Silo) bool { return other == victim })
	if len(rest) == 0 {
		return false
	}
	s.silos, s.doomed = rest, append(s.doomed, victim)
	return true
}

func (s *simulation) heal() {
	s.note("heal")
	s.Heal()
}

func (s *simulation) join() {
	s.changes.Go(func() {
		joined, err := s.Start("")
		if err != nil {
			s.note("a join failed: %v", err)
			return
		}
		s.note("%v has joined", joined.ID())
		s.mu.Lock()
		defer s.mu.Unlock()
		s.silos = append(s.silos, joined)
	})
}

// mishap does one thing to the cluster, and does not wait for what follows.
func (s *simulation) mishap(r *rand.Rand) {
	victim, other, long := s.pick(r), s.pick(r), between(r, 500*time.Millisecond, 20*time.Second)
	inBackground := func(change func(context.Context) error) {
		s.changes.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), long)
			defer cancel()
			err := change(ctx)
			s.note("%v has drained or stopped: %v", victim.ID(), err)
		})
	}
	kill := func() {
		if s.doom(victim) {
			s.Kill(victim)
		}
	}
	shake := simcluster.Faults{
		NetworkDelay: between(r, time.Millisecond, 500*time.Millisecond), DisconnectEvery: 5 * time.Second,
		StoreFaults: r.Float64() / 5, LongestStall: long,
	}
	choices := []struct {
		name   string
		weight int
		do     func()
	}{
		{"join", 6, s.join},
		{"drain", 1, func() { inBackground(victim.Drain) }},
		{"stop", 2, func() {
			if s.doom(victim) {
				inBackground(victim.Stop)
			}
		}},
		{"kill", 2, kill},
		{"kill in silence", 1, func() { s.Isolate(victim); kill() }},
		{"isolate", 1, func() { s.Isolate(victim) }},
		{"cut from peers", 1, func() { s.Network().Isolate(s.HostOf(victim)) }},
		{"cut from the store", 1, s.StoreOf(victim).Cut},
		{"partition", 1, func() { s.Network().Partition(s.HostOf(victim), s.HostOf(other)) }},
		{"block one way", 2, func() { s.Network().Block(s.HostOf(victim), s.HostOf(other)) }},
		{"pause", 2, func() { s.Pause(victim, long) }},
		{"disconnect", 1, s.HostOf(victim).Break},
		{"strand a write", 2, func() {
			s.StoreOf(victim).ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: long}, sim.StoreFault{Kind: sim.RequestLost, Delay: long})
			s.changes.Go(func() { time.Sleep(time.Second); s.Pause(victim, long) })
		}},
		{"cut the client from the store", 1, s.StoreOf(s.client).Cut},
		{"cut the client from a silo", 1, func() { s.Network().Partition(s.HostOf(s.client), s.HostOf(victim)) }},
		{"pause the client", 1, func() { s.Pause(s.client, long) }},
		{"shake", 3, func() { s.Shake(shake) }},
		{"heal", 4, func() { s.Heal(); s.Shake(simcluster.Faults{NetworkDelay: shake.NetworkDelay}) }},
	}
	total := 0
	for _, c := range choices {
		total += c.weight
	}
	n := r.IntN(total)
	for _, c := range choices {
		if n -= c.weight; n < 0 {
			s.note("%s: %v, %v, %v", c.name, victim.ID(), other.ID(), long)
			c.do()
			return
		}
	}
}
