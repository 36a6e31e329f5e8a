package faults

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
)

// watch runs fn on a watched cluster of cells with no options.
func watch(t *testing.T, silos int, fn func(*testing.T, *simcluster.Cluster, *witness)) {
	t.Helper()
	w := newWitness()
	w.run(t, w.hosting(silos, variety{}, variety{}), func(t *testing.T, c *simcluster.Cluster) { fn(t, c, w) })
}

func (w *witness) activations() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lives
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// add adds one to a counter, which activates on host if it is not active.
func add(t *testing.T, from, host *granary.Silo, key string, want int) {
	t.Helper()
	if got, err := GetCounter(from, key).Change(granary.PlaceOn(t.Context(), host.ID()), 1, Detour{}); err != nil || got != want {
		t.Fatalf("counter %s: got %d, %v; want %d", key, got, err, want)
	}
}

func wantCount(t *testing.T, from *granary.Silo, key string, want int) {
	t.Helper()
	if got, err := GetCounter(from, key).Read(t.Context(), Detour{}); err != nil || got != want {
		t.Fatalf("counter %s: got %d, %v; want %d", key, got, err, want)
	}
}

func TestWriteOfADeadSiloCannotLandAfterItsSuccessorHasLoaded(t *testing.T) {
	watch(t, 2, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		survivor, victim := c.Silo(0), c.Silo(1)
		add(t, survivor, victim, "a", 1)
		c.StoreOf(victim).ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: time.Minute}, sim.StoreFault{Delay: time.Minute})
		go func() { _, _ = GetCounter(victim, "a").Change(t.Context(), 2, Detour{}) }()
		time.Sleep(time.Second)
		c.Kill(victim)
		wantCount(t, survivor, "a", 1)
		time.Sleep(2 * time.Minute)
		add(t, survivor, survivor, "a", 2)
	})
}

func TestPausedSiloResumesNoTurnBesideItsSuccessor(t *testing.T) {
	watch(t, 3, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		survivor, sleeper := c.Silo(0), c.Silo(1)
		add(t, survivor, sleeper, "a", 1)
		result := make(chan error)
		go func() {
			_, err := GetCounter(sleeper, "a").Read(t.Context(), Detour{Sleep: 25 * time.Second})
			result <- err
		}()
		c.Pause(sleeper, 40*time.Second)
		time.Sleep(20 * time.Second)
		add(t, survivor, survivor, "a", 2)
		if <-result == nil {
			t.Error("the evicted silo answered from its old activation")
		}
		time.Sleep(40 * time.Second)
		add(t, sleeper, sleeper, "a", 3)
		check(t, c.Audit())
	})
}

func TestGrainsOutliveTheSiloThatHeldTheirEntries(t *testing.T) {
	watch(t, 3, func(t *testing.T, c *simcluster.Cluster, w *witness) {
		const grains = 100
		for i := range grains {
			add(t, c.Silo(0), c.Silo(0), strconv.Itoa(i), 1)
		}
		c.Kill(c.Silo(1))
		for i := range grains {
			add(t, c.Silo(2), c.Silo(2), strconv.Itoa(i), 2)
		}
		if got := w.activations(); got != grains {
			t.Errorf("%d grains had %d activations", grains, got)
		}
		check(t, c.Audit())
	})
}

func TestSiloRestartsOnItsPortFiftyTimes(t *testing.T) {
	watch(t, 2, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		steady, restarted := c.Silo(0), c.Silo(1)
		add(t, steady, restarted, "a", 1)
		seen := []granary.SiloID{restarted.ID()}
		for n := range 50 {
			c.Kill(restarted)
			var err error
			restarted, err = c.Start("silo1")
			check(t, err)
			if id := restarted.ID(); slices.Contains(seen, id) || id.Addr() != seen[0].Addr() {
				t.Fatalf("it came back as %v after %v", id, seen)
			}
			seen = append(seen, restarted.ID())
			time.Sleep(time.Millisecond) // for its peer to hear of it
			add(t, steady, restarted, "a", n+2)
		}
		check(t, c.Audit())
		for _, table := range []store.Table{c.Store().Control(), c.Store().Data()} {
			records, err := table.Scan(t.Context(), store.Range{Limit: 1000})
			check(t, err)
			for _, r := range records {
				if slices.ContainsFunc(seen[:50], func(dead granary.SiloID) bool { return strings.Contains(r.Key, dead.String()) }) {
					t.Errorf("the store still has %q", r.Key)
				}
			}
		}
	})
}

func TestWildcardListenPublishesAnAddressOfThisMachine(t *testing.T) {
	w := newWitness()
	config := w.hosting(1, variety{}, variety{})
	configure, wild := config.Configure, true
	config.Configure = func(c *granary.Config) {
		if configure(c); wild {
			c.Listen = "0.0.0.0:4100"
		}
	}
	own, err := net.InterfaceAddrs()
	check(t, err)
	w.run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		published := netip.MustParseAddrPort(c.Silo(0).ID().Addr()).Addr().String()
		if !slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), published+"/") }) {
			t.Fatalf("it published %s, which is none of %v", published, own)
		}
		c.Stop(c.Silo(0))
		host, err := c.Start(published) // a simulated host with this machine's address
		check(t, err)
		wild = false
		add(t, c.Add(), host, "a", 1)
		if host.Stats().Activations != 1 {
			t.Error("the call did not reach the silo")
		}
	})
}

// Heartbeats make months too slow to sit through, so the cluster is down while its
// authority expires. Package authority tests that for members that keep running.
func TestSilosConnectAfterCertificatesAndAuthorityHaveExpired(t *testing.T) {
	watch(t, 1, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		time.Sleep(25 * time.Hour)
		add(t, c.Add(), c.Silo(0), "a", 1)
		c.Kill(c.Silo(0))
		c.Kill(c.Silo(1))
		time.Sleep(400 * 24 * time.Hour)
		host := c.Add()
		add(t, c.Add(), host, "a", 2)
		check(t, c.Audit())
	})
}

// The store answers once the lease has lapsed, and the silo never gets that back.
func TestStoreOperationThatOutlastsItsLeaseResumesNoTurn(t *testing.T) {
	const afterTheLease = 3200 * time.Millisecond
	for name, stall := range map[string]func(*testing.T, *granary.Silo, *sim.Store){
		"load": func(_ *testing.T, _ *granary.Silo, path *sim.Store) { path.Pause(afterTheLease) },
		"write": func(t *testing.T, s *granary.Silo, path *sim.Store) {
			wantCount(t, s, "a", 0)
			path.ScriptData(sim.StoreFault{Kind: sim.ReplySlow, Delay: afterTheLease})
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, 1, func(t *testing.T, c *simcluster.Cluster, w *witness) {
				sleeper, path := c.Silo(0), c.StoreOf(c.Silo(0))
				path.ScriptControl(slices.Repeat([]sim.StoreFault{{Kind: sim.RequestLost}}, 1000)...)
				stall(t, sleeper, path)
				go func() { _, _ = GetCounter(sleeper, "a").Change(t.Context(), 1, Detour{}) }()
				time.Sleep(afterTheLease + time.Second)
				c.Isolate(sleeper)
				_, err := GetCounter(c.Add(), "a").Read(t.Context(), Detour{})
				if err != nil || w.activations() != 2 {
					t.Fatalf("%d activations: %v", w.activations(), err)
				}
				c.Heal()
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestDrainThatRanOutOfTimeIsStillAnnounced(t *testing.T) {
	watch(t, 2, func(t *testing.T, c *simcluster.Cluster, _ *witness) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.StoreOf(c.Silo(1)).Cut()
		if c.Silo(1).Drain(ctx) == nil {
			t.Fatal("it drained without the store")
		}
		c.Heal()
		for i := range 20 {
			wantCount(t, c.Silo(0), strconv.Itoa(i), 0)
		}
	})
}
