//go:build linux

package processes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/rpc"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/granary/granary"
)

const (
	// With asSilo set, the test binary is a silo process.
	asSilo = "GRANARY_TEST_AS_SILO"
	// patience bounds every wait, only so that a hang is reported.
	patience = 90 * time.Second
)

func TestMain(m *testing.M) {
	if name := os.Getenv(asSilo); name != "" {
		log.SetPrefix(name + " ")
		log.SetFlags(log.Lmicroseconds | log.Lmsgprefix)
		server := rpc.NewServer()
		if err := server.Register(new(Child)); err != nil {
			log.Fatal(err)
		}
		server.ServeConn(pipes{os.Stdin, os.Stdout})
		return
	}
	// The tests mostly wait, so the number of cores is too low a default.
	if err := flag.Set("test.parallel", "64"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	closeSharedServers()
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// A Child is what a silo process does for its test. It is driven through
// pipes, which no partition cuts, and keeps no records that a kill would lose.
type Child struct {
	store *switchedStore
	silo  *granary.Silo
}

// None stands for no argument or no result.
type None = struct{}

type Settings struct{ Store, Cluster, Listen, Journal string }

func (c *Child) Start(s Settings, _ *None) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	journal, err := os.OpenFile(s.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	db, err := openSpec(ctx, s.Store)
	if err != nil {
		return err
	}
	c.store = &switchedStore{Store: db}
	c.silo, err = granary.Start(ctx, granary.Config{
		Store: c.store, Cluster: s.Cluster, Listen: s.Listen,
		Grains: []granary.GrainType{hostLedgers(journal)},
	})
	return err
}

func (c *Child) Stop(None, *None) error {
	return errors.Join(c.silo.Stop(context.Background()), c.store.Close())
}

func (c *Child) ID(_ None, id *string) error {
	*id = c.silo.ID().String()
	return nil
}

func (c *Child) SetStoreAway(away bool, _ *None) error {
	c.store.setAway(away)
	return nil
}

type Write struct {
	Key   string
	Entry int64
}

// An Outcome is what the caller of a write was told.
type Outcome struct {
	Position int
	Failure  string // empty if the write was acknowledged
	NotRun   bool
}

func (c *Child) Append(w Write, o *Outcome) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	position, err := GetLedger(c.silo, w.Key).Append(ctx, w.Entry)
	*o = Outcome{Position: position, NotRun: errors.Is(err, granary.ErrNotRun)}
	if err == nil {
		return nil
	}
	o.Failure = err.Error()
	if o.NotRun == errors.Is(err, granary.ErrUnknownOutcome) {
		return fmt.Errorf("this error does not match exactly one outcome: %w", err)
	}
	return nil
}

func (c *Child) Entries(key string, entries *[]int64) (err error) {
	*entries, err = GetLedger(c.silo, key).Entries(context.Background())
	return err
}

// Host reports where a ledger lives, and activates it here if that is nowhere.
func (c *Child) Host(key string, host *string) error {
	id, err := GetLedger(c.silo, key).Host(granary.PlaceOn(context.Background(), c.silo.ID()))
	*host = id.String()
	return err
}

type Ticks struct {
	Key    string
	Period time.Duration
}

func (c *Child) TickEvery(t Ticks, _ *None) error {
	return GetLedger(c.silo, t.Key).TickEvery(context.Background(), t.Period)
}

type Saturation struct {
	For time.Duration
	// OneCore confines the process for good to one core, the same for every
	// silo, which leaves the rest of the machine to other tests.
	OneCore bool
}

// Saturate keeps four goroutines spinning for each core that the process has.
func (c *Child) Saturate(s Saturation, _ *None) error {
	if s.OneCore {
		if err := confineToOneCore(); err != nil {
			return err
		}
		runtime.GOMAXPROCS(1)
	}
	end := time.Now().Add(s.For)
	var wg sync.WaitGroup
	for range 4 * runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for time.Now().Before(end) {
				continue
			}
		})
	}
	wg.Wait()
	return nil
}

func confineToOneCore() error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for core := 0; one.Count() == 0; core++ {
		if allowed.IsSet(core) {
			one.Set(core)
		}
	}
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name()) // every name there is a number
		err = errors.Join(err, unix.SchedSetaffinity(id, &one))
	}
	return err
}
