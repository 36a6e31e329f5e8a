package sim

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/store"
)

// ErrStoreFault is the error of an operation that a [Store] made fail.
var ErrStoreFault = errors.New("sim: the store is out of reach")

// A StoreFault is what goes wrong with one operation. The zero value is nothing.
type StoreFault struct {
	Kind StoreFaultKind
	// Delay passes before the operation reaches the store, or, for
	// [ReplyLost], between that and the error.
	Delay time.Duration
}

// StoreFaultKind is how an operation ends.
type StoreFaultKind uint8

// The kinds of fault. A read has no effect, so all but Delayed simply fail it.
const (
	// Delayed lets the operation succeed.
	Delayed StoreFaultKind = iota
	// RequestLost fails the operation before it has any effect.
	RequestLost
	// ReplyLost applies a commit and then fails it.
	ReplyLost
	// LandsLate fails a commit at once and applies it after the delay, even if
	// the store has been cut off meanwhile.
	LandsLate
)

// A Store is one silo's unreliable path to a store that several share.
type Store struct {
	data, control faultyTable
	late          sync.WaitGroup

	mu       sync.Mutex
	cut      bool
	closed   bool
	random   *rand.Rand
	rate     float64
	maxDelay time.Duration
}

// NewStore returns a path to shared that has no faults yet.
func NewStore(shared store.Store) *Store {
	s := new(Store)
	s.data = faultyTable{Table: shared.Data(), path: s}
	s.control = faultyTable{Table: shared.Control(), path: s}
	return s
}

// Data implements [store.Store].
func (s *Store) Data() store.Table { return &s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return &s.control }

// Cut makes every operation fail at once, until [Store.Heal].
func (s *Store) Cut() { s.locked(func() { s.cut = true }) }

// Heal undoes [Store.Cut].
func (s *Store) Heal() { s.locked(func() { s.cut = false }) }

// ScriptData gives the next commits of the data table one fault each.
func (s *Store) ScriptData(faults ...StoreFault) {
	s.locked(func() { s.data.script = append(s.data.script, faults...) })
}

// ScriptControl gives the next commits of the control table one fault each.
func (s *Store) ScriptControl(faults ...StoreFault) {
	s.locked(func() { s.control.script = append(s.control.script, faults...) })
}

// Shake gives the share rate of all unscripted operations a fault of any kind,
// with a delay of up to maxDelay. A rate of 0 ends it.
func (s *Store) Shake(seed uint64, rate float64, maxDelay time.Duration) {
	s.locked(func() { s.random, s.rate, s.maxDelay = rand.New(rand.NewPCG(seed, 0)), rate, maxDelay })
}

// Close cuts the path for good, and waits for late commits to land. It leaves
// the shared store open.
func (s *Store) Close() error {
	s.locked(func() { s.closed = true })
	s.late.Wait()
	return nil
}

func (s *Store) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// draw returns the fault of the next operation. If it lands late, Close waits
// until the caller marks s.late done.
func (s *Store) draw(script *[]StoreFault) (fault StoreFault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.cut || s.closed:
		fault.Kind = RequestLost
	case script != nil && len(*script) > 0:
		fault, *script = (*script)[0], (*script)[1:]
	case s.rate > 0 && s.random.Float64() < s.rate:
		fault.Kind = StoreFaultKind(s.random.IntN(int(LandsLate) + 1))
		fault.Delay = time.Duration(s.random.Int64N(int64(s.maxDelay) + 1))
	}
	if fault.Kind == LandsLate && script != nil {
		s.late.Add(1)
	}
	return fault
}

// suffer waits out a fault's delay, and returns the error, if any, that ends it.
func (s *Store) suffer(ctx context.Context, fault StoreFault) error {
	failed := fault.Kind != Delayed
	if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-ctx.Done():
			return ctx.Err()
		}
		s.locked(func() { failed = failed || s.cut || s.closed })
	}
	if failed {
		return ErrStoreFault
	}
	return nil
}

type faultyTable struct {
	store.Table
	path   *Store
	script []StoreFault
}

func (t *faultyTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if err := t.path.suffer(ctx, t.path.draw(nil)); err != nil {
		return nil, err
	}
	return t.Table.Get(ctx, keys...)
}

func (t *faultyTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := t.path.suffer(ctx, t.path.draw(nil)); err != nil {
		return nil, err
	}
	return t.Table.Scan(ctx, r)
}

func (t *faultyTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	fault := t.path.draw(&t.script)
	switch fault.Kind {
	case LandsLate:
		go t.landLate(context.WithoutCancel(ctx), cloneGroup(g), fault.Delay)
		return nil, ErrStoreFault
	case ReplyLost:
		_, _ = t.Table.Commit(ctx, g) // this is the reply that is lost
	default:
	}
	if err := t.path.suffer(ctx, fault); err != nil {
		return nil, err
	}
	return t.Table.Commit(ctx, g)
}

func (t *faultyTable) landLate(ctx context.Context, g store.Group, delay time.Duration) {
	defer t.path.late.Done()
	time.Sleep(delay)
	_, _ = t.Table.Commit(ctx, g) // nobody is left to hear
}

func cloneGroup(g store.Group) store.Group {
	clone := store.Group{Guards: slices.Clone(g.Guards)}
	for _, batch := range g.Batches {
		batch = slices.Clone(batch)
		for i := range batch {
			batch[i].Value = bytes.Clone(batch[i].Value)
		}
		clone.Batches = append(clone.Batches, batch)
	}
	return clone
}
