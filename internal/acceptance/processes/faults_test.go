//go:build linux

package processes

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// pastEviction is longer than any silence for which a silo is evicted.
const pastEviction = 12 * time.Second

func onEachStore(t *testing.T, test func(t *testing.T, spec string)) {
	t.Parallel()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, b.spec(t))
		})
	}
}

func TestKillOnTheSameMachine(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, heavy, oneMachine())
		for _, victim := range c.all[1:] {
			c.crash(victim, c.all[0])
			c.wantEvicted()
		}
		c.stopAndVerify()
	})
}

func TestKillOnAnotherMachine(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, heavy, separateMachines(t))
		c.crash(c.all[1], c.all[0])
		c.wantEvicted()
		c.stopAndVerify()
	})
}

func TestKillEverySilo(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, heavy, oneMachine())
		for _, p := range c.all {
			p.kill()
		}
		c.stopAndVerify()
	})
}

// crash kills a silo, and returns how long its ledgers took to answer again.
func (c *cluster) crash(victim, survivor *process) time.Duration {
	c.Helper()
	keys := c.ledgersOn(victim)
	start := time.Now()
	victim.kill()
	c.awaitMoved(keys, victim, survivor)
	return time.Since(start)
}

// The silo wakes to overdue timers, and to calls from its peers and from its
// own process, all for activations that have successors by then.
func TestFreezePastEviction(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, light, oneMachine())
		victim := c.all[1]
		c.freeze(victim, c.all[0])
		before := c.turnsOn(victim.firstID)
		victim.thaw()
		c.wantEvicted(victim.name)
		if host := ask[string](victim, "Host", "new"); host != victim.id() {
			t.Errorf("the silo rejoined as %s, but a grain meant for it lives on %s", victim.id(), host)
		}
		c.stopAndVerify()
		if n := c.turnsOn(victim.firstID) - before; n != 0 {
			t.Errorf("the woken silo ran %d turns of its old activations", n)
		}
	})
}

// freeze freezes a silo, and returns how long its ledgers took to answer again.
//
// A turn that has begun may end after the thaw, which the journal could not tell
// from one that began then. So the silo is frozen between turns: with the
// writers held back for a moment, and each timer some seconds from its tick.
func (c *cluster) freeze(victim, survivor *process) time.Duration {
	c.Helper()
	keys := c.ledgersOn(victim)
	var start time.Time
	c.load.whileIdle(func() {
		for _, key := range keys {
			victim.do("TickEvery", Ticks{key, pastEviction / 2})
		}
		start = time.Now()
		victim.freeze()
	})
	c.awaitMoved(keys, victim, survivor)
	return time.Since(start)
}

func TestSaturatedCores(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, light, oneMachine())
		c.saturate(Saturation{For: pastEviction, OneCore: true})
		c.wantEvicted()
		c.stopAndVerify()
		c.wantNoFailedCall()
	})
}

func (c *cluster) saturate(s Saturation) {
	c.Helper()
	var group errgroup.Group
	for _, p := range c.running() {
		group.Go(func() error { return p.try("Saturate", s, nil) })
	}
	must(c, group.Wait())
}

func TestStoreAway(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, light, oneMachine())
		c.takeStoreAway()
		time.Sleep(pastEviction)
		c.giveStoreBack()
		c.wantEvicted()
		c.stopAndVerify()
		c.wantNoFailedCall()
	})
}

// The first silo loses the store last and regains it first, by two heartbeats.
// So it finds its peers' heartbeats just as it left them, an outage ago.
const headStart = time.Second

func (c *cluster) takeStoreAway() {
	c.Helper()
	for _, p := range c.all[1:] {
		p.do("SetStoreAway", true)
	}
	time.Sleep(headStart)
	c.all[0].do("SetStoreAway", true)
}

func (c *cluster) giveStoreBack() {
	c.Helper()
	c.all[0].do("SetStoreAway", false)
	time.Sleep(headStart)
	for _, p := range c.all[1:] {
		p.do("SetStoreAway", false)
	}
}

func TestRollingRestart(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		c := startCluster(t, spec, heavy, oneMachine())
		c.restartInTurn()
		c.wantEvicted()
		c.stopAndVerify()
		c.wantNoFailedCall()
	})
}

func (c *cluster) restartInTurn() {
	c.Helper()
	for _, p := range c.running() {
		c.leave(p)
		c.join()
	}
}

func (c *cluster) leave(p *process) {
	c.Helper()
	p.stop()
	c.awaitWrites()
}

func (c *cluster) join() {
	c.Helper()
	c.load.startWriters(c.start(machine{}), c.keys)
	c.awaitWrites()
}

// Both sides keep the store, so the silo that is cut off renews its lease, and
// runs its timers and its own callers' writes, until it is barred.
func TestPartition(t *testing.T) {
	onEachStore(t, func(t *testing.T, spec string) {
		net := newNetwork(t)
		c := startCluster(t, spec, light, net.machines)
		// Among equals the highest ID loses, so only its links can count against this one.
		victim := c.all[0]
		keys := c.ledgersOn(victim)
		net.cut(0, 1)
		net.cut(0, 2)
		c.awaitMoved(keys, victim, c.all[1])
		net.heal(0, 1)
		net.heal(0, 2)
		c.wantEvicted(victim.name)
		c.stopAndVerify()
	})
}
