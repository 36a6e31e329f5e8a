//go:build linux

package processes

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const ledgersPerSilo = 4

// A cluster is silo processes on one store, each of them writing to every
// ledger. Its methods belong to the test's goroutine.
type cluster struct {
	testing.TB
	dir      string
	log      *os.File
	settings Settings
	all      []*process // in order of starting, the dead too
	keys     []string
	load     load
}

// startCluster starts a silo on each machine, gives each some ledgers, and
// returns once every silo has had writes acknowledged.
func startCluster(tb testing.TB, spec string, pause time.Duration, machines []machine) *cluster {
	tb.Helper()
	c := &cluster{TB: tb, dir: tb.TempDir(), load: load{pause: pause}}
	c.settings = Settings{Store: spec, Cluster: rand.Text(), Journal: filepath.Join(c.dir, "journal")}
	var err error
	c.log, err = os.OpenFile(filepath.Join(c.dir, "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(tb, err)
	tb.Cleanup(c.cleanUp)

	for _, m := range machines {
		p := c.start(m)
		for range ledgersPerSilo {
			key := fmt.Sprint("ledger", len(c.keys))
			c.keys = append(c.keys, key)
			ask[string](p, "Host", key)
		}
	}
	for _, p := range c.all {
		c.load.startWriters(p, c.keys)
	}
	c.awaitWrites()
	return c
}

func oneMachine() []machine { return make([]machine, 3) }

func separateMachines(tb testing.TB) []machine {
	return []machine{{temp: tb.TempDir()}, {temp: tb.TempDir()}, {temp: tb.TempDir()}}
}

func (c *cluster) cleanUp() {
	for _, p := range c.running() {
		p.kill()
	}
	for _, p := range c.all {
		p.writers.Wait()
	}
	if c.Failed() {
		text, _ := os.ReadFile(c.log.Name()) // the test has failed already
		c.Logf("the silos logged:\n%s", text)
	}
	must(c, c.log.Close())
}

// start adds a silo, which has no writers yet.
func (c *cluster) start(m machine) *process {
	c.Helper()
	m.temp = cmp.Or(m.temp, c.dir)
	p := spawn(c.TB, fmt.Sprint("silo", len(c.all)), m, c.log)
	c.all = append(c.all, p)
	settings := c.settings
	settings.Listen = m.listen
	p.do("Start", settings)
	p.firstID = p.id()
	return p
}

func (c *cluster) running() []*process {
	return slices.DeleteFunc(slices.Clone(c.all), func(p *process) bool { return !p.running() })
}

// awaitWrites waits until every running silo has had a further write to every
// ledger acknowledged.
func (c *cluster) awaitWrites() {
	c.Helper()
	since := len(c.load.history())
	for _, p := range c.running() {
		await(c, p.name+" to write to every ledger", func() bool {
			written := map[string]bool{}
			for _, w := range c.load.history()[since:] {
				if w.via == p && w.Failure == "" {
					written[w.Key] = true
				}
			}
			return len(written) == len(c.keys)
		})
	}
}

// ledgersOn returns the keys of the ledgers that live on p: at least one.
func (c *cluster) ledgersOn(p *process) []string {
	c.Helper()
	id := p.id()
	keys := slices.DeleteFunc(slices.Clone(c.keys), func(key string) bool { return ask[string](p, "Host", key) != id })
	if len(keys) == 0 {
		c.Fatalf("no ledger lives on %s", p.name)
	}
	return keys
}

// awaitMoved waits until each of the ledgers answers via from a silo other
// than the one that it was lost with.
func (c *cluster) awaitMoved(keys []string, lost, via *process) {
	c.Helper()
	var group errgroup.Group
	for _, key := range keys {
		group.Go(func() error {
			for start := time.Now(); ; time.Sleep(time.Millisecond) {
				var host string
				err := via.try("Host", key, &host)
				if err == nil && host != lost.firstID {
					return nil
				}
				if time.Since(start) > patience {
					return cmp.Or(err, fmt.Errorf("%s still lives on %s", key, lost.name))
				}
			}
		})
	}
	must(c, group.Wait())
}

// evicted names the running silos that have rejoined under a new ID. It first
// has them all write, which an evicted silo cannot do before it has rejoined.
func (c *cluster) evicted() (names []string) {
	c.Helper()
	c.awaitWrites()
	for _, p := range c.running() {
		if p.id() != p.firstID {
			names = append(names, p.name)
		}
	}
	return names
}

func (c *cluster) wantEvicted(want ...string) {
	c.Helper()
	if got := c.evicted(); !slices.Equal(got, want) {
		c.Errorf("the silos that were evicted and rejoined are %v, want %v", got, want)
	}
}

func (c *cluster) wantNoFailedCall() {
	c.Helper()
	if failed := c.load.failed(); len(failed) > 0 {
		c.Errorf("%d calls failed, first %v", len(failed), failed[0])
	}
}

// stopAndVerify stops every silo, and checks what a new one finds in the store
// against what the writers were told, and that no activations overlapped.
func (c *cluster) stopAndVerify() {
	c.Helper()
	for _, p := range c.all {
		p.retired.Store(true)
	}
	for _, p := range c.all {
		p.writers.Wait()
	}
	for _, p := range c.running() {
		p.stop()
	}
	reader := c.start(machine{})
	stored := map[string][]int64{}
	for _, key := range c.keys {
		stored[key] = ask[[]int64](reader, "Entries", key)
	}
	reader.stop()
	for _, err := range []error{checkWrites(c.load.history(), stored), checkNoOverlap(c.turns())} {
		if err != nil {
			c.Error(err)
		}
	}
}

func (c *cluster) turns() []turn {
	c.Helper()
	journal, err := os.ReadFile(c.settings.Journal)
	must(c, err)
	return parseJournal(string(journal))
}

// turnsOn counts the turns that the silo with that ID has run.
func (c *cluster) turnsOn(id string) int {
	c.Helper()
	return len(slices.DeleteFunc(c.turns(), func(t turn) bool { return t.silo != id }))
}
