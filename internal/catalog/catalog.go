// Package catalog keeps a silo's activations: it brings them into service,
// runs their hooks and timers, and ends them when they are idle, stuck, too
// many, or the silo stops.
package catalog

import (
	"context"
	"iter"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/shape"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/placement"
)

// A Spec says how a silo hosts one grain type.
type Spec struct {
	Name      string
	Reentrant bool
	// ReadOnly holds the methods that are marked so.
	ReadOnly map[string]bool
	// Workers is the size of a stateless worker's pool, and 0 for other grains.
	Workers     int
	IdleTimeout time.Duration
	// Placement is nil for the default, which needs no choosing: a grain activates
	// where its call arrives.
	Placement placement.Strategy
	Registry  Registry
	Indexes   []*index.Hosted
	Upgrades  shape.Chains
	// Construct runs the user's constructor.
	Construct func(a *Activation) Instance
}

// An Instance holds the user's object.
type Instance interface {
	// Object returns it, to be asked for its optional hooks.
	Object() any
}

// Config is what a Catalog needs from one life of its silo.
type Config struct {
	Self      ident.SiloID
	Specs     []*Spec
	Scheduler *scheduler.Scheduler
	Mover     Mover
	Journal   *persist.Journal
	Reminders *reminder.Service
	// StuckTimeout is how long past its deadline a request may stay open.
	StuckTimeout time.Duration
	// Now is the grains' clock.
	Now    func() time.Time
	Logger *slog.Logger
	// Telemetry may be nil.
	Telemetry *telemetry.Telemetry
}

// A Catalog holds the activations of one life of a silo.
type Catalog struct {
	Config
	tables []*Table
	// life ends with Abort.
	life  context.Context
	abort context.CancelFunc
	// opened is closed by Open.
	opened chan struct{}
	// stop is the context of a graceful stop, once that has begun.
	stop atomic.Pointer[context.Context]
	// spent holds the grains that a stopping silo will not wake again, but for the
	// one-way calls that it has accepted.
	spent sync.Map

	memory memoryGuard
	// begun and ended only grow; ending counts the last hooks in progress.
	begun, ended, ending atomic.Int64
}

// New returns an empty Catalog, whose owner runs [Catalog.Tend].
func New(config Config) *Catalog {
	c := &Catalog{Config: config, opened: make(chan struct{})}
	c.memory.init()
	c.life, c.abort = context.WithCancel(context.Background())
	for _, spec := range config.Specs {
		// Shrinking a large map would take every core for some milliseconds.
		t := &Table{Spec: spec, catalog: c, slots: xsync.NewMap[string, *Slot](xsync.WithGrowOnly())}
		t.rules = c.Scheduler.NewRules((*host)(t), max(t.Workers, 1))
		c.tables = append(c.tables, t)
	}
	return c
}

// Open lets grains activate. Calls from peers can arrive before the silo knows
// that it may stay, and wait until then.
func (c *Catalog) Open() { close(c.opened) }

// Tables returns the grains of every type.
func (c *Catalog) Tables() []*Table { return c.tables }

// Table returns the grains of the named type, or nil if it is not hosted.
func (c *Catalog) Table(grainType string) *Table {
	for _, t := range c.tables {
		if t.Name == grainType {
			return t
		}
	}
	return nil
}

// Activations returns how many activations there are.
func (c *Catalog) Activations() int {
	ended := c.ended.Load()
	return int(c.begun.Load() - ended)
}

// Claims yields every grain that this silo has registered or is registering.
func (c *Catalog) Claims() iter.Seq2[ident.GrainID, *directory.Claim] {
	return func(yield func(ident.GrainID, *directory.Claim) bool) {
		for _, t := range c.tables {
			if t.Workers > 0 {
				continue
			}
			for _, s := range t.slots.AllRelaxed() {
				if !yield(s.ID(), &s.claim) {
					return
				}
			}
		}
	}
}

// activations yields the activations of the given tables.
func activations(tables ...*Table) iter.Seq[*Activation] {
	return func(yield func(*Activation) bool) {
		var seats []*scheduler.Seat
		for _, t := range tables {
			for _, s := range t.slots.AllRelaxed() {
				if seats = s.Gate.AppendSeats(seats[:0]); len(seats) == 0 {
					s.Gate.Review() // it may be done remembering a failure
				}
				for _, seat := range seats {
					if !yield(Of(seat)) {
						return
					}
				}
			}
		}
	}
}

// A Table holds the grains of one type.
type Table struct {
	*Spec
	catalog      *Catalog
	rules        *scheduler.Rules
	slots        *xsync.Map[string, *Slot]
	hooksChecked atomic.Pointer[reflect.Type]
	// seated counts the activations.
	seated atomic.Int64
	// errands holds, by key, what [Table.Salvage] is waiting to have run.
	errands sync.Map
	// swept belongs to the goroutine that runs Tend.
	swept scheduler.Instant
}

// Find returns the slot of a grain that is on this silo, or nil.
func (t *Table) Find(key string) *Slot {
	s, _ := t.slots.Load(key)
	return s
}

// Ensure returns the grain's slot, making one if need be. The caller must bring
// a call to its gate, which is what activates the grain or removes the slot.
func (t *Table) Ensure(key string, arrival *Arrival) *Slot {
	// The key may be a piece of something large, or of a buffer.
	s := &Slot{key: strings.Clone(key)}
	s.arrival.Store(arrival)
	s.Gate.Init(t.rules)
	s, _ = t.slots.LoadOrStore(s.key, s)
	return s
}
