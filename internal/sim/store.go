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
	// [ReplyLost] and [ReplySlow], between that and its end.
	Delay time.Duration
}

// StoreFaultKind is how an operation ends.
type StoreFaultKind uint8

// The kinds of fault. A read has no effect, so those that lose or defer
// one simply fail it.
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
	// ReplySlow lets the operation succeed, with a reply that may be out of date.
	ReplySlow
)

// A Store is one silo's unreliable path to a store that several share.
type Store struct {
	data, control faultyTable
	late          sync.WaitGroup

	mu       sync.Mutex
	cut      bool
	closed   bool
	wakes    time.Time // the end of its pause
	random   *rand.Rand
	rate     float64
	maxDelay time.Duration
	latency  time.Duration
	load     Load
}

// NewStore returns a path to shared that has no faults yet.
func NewStore(shared store.Store) *Store {
	s := new(Store)
	s.data = faultyTable{Table: countedTable{shared.Data(), s}, path: s}
	s.control = faultyTable{Table: countedTable{shared.Control(), s}, path: s}
	return s
}

// Data implements [store.Store].
func (s *Store) Data() store.Table { return &s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return &s.control }

// Cut makes every operation fail at once, until [Store.Heal].
func (s *Store) Cut() { s.locked(func() { s.cut = true }) }

// Heal undoes [Store.Cut], and drops what is left of the scripts.
func (s *Store) Heal() { s.locked(func() { s.cut, s.data.script, s.control.script = false, nil, nil }) }

// Pause makes operations hang for d, or until their contexts end.
func (s *Store) Pause(d time.Duration) {
	s.locked(func() { s.wakes = time.Now().Add(max(d, time.Until(s.wakes))) })
}

// SetDelay makes each later operation that has no fault take d to reach the store.
func (s *Store) SetDelay(d time.Duration) { s.locked(func() { s.latency = d }) }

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

// awake waits until no pause is in force.
func (s *Store) awake(ctx context.Context) error {
	for {
		var left time.Duration
		if s.locked(func() { left = time.Until(s.wakes) }); left <= 0 {
			return nil
		}
		if err := s.suffer(ctx, StoreFault{Delay: left}); err != nil {
			return err
		}
	}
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
		fault.Kind = StoreFaultKind(s.random.IntN(int(ReplySlow) + 1))
		fault.Delay = time.Duration(s.random.Int64N(int64(s.maxDelay) + 1))
	default:
		fault.Delay = s.latency
	}
	if fault.Kind == LandsLate && script != nil {
		s.late.Add(1)
	}
	return fault
}

// suffer waits out a fault's delay, and returns the error, if any, that ends it.
func (s *Store) suffer(ctx context.Context, fault StoreFault) error {
	failed := fault.Kind != Delayed && fault.Kind != ReplySlow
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
	return t.read(ctx, func() ([]store.Record, error) { return t.Table.Get(ctx, keys...) })
}

func (t *faultyTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	return t.read(ctx, func() ([]store.Record, error) { return t.Table.Scan(ctx, r) })
}

func (t *faultyTable) read(ctx context.Context, op func() ([]store.Record, error)) ([]store.Record, error) {
	if err := t.path.awake(ctx); err != nil {
		return nil, err
	}
	return perform(ctx, t.path, t.path.draw(nil), op)
}

func (t *faultyTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if err := t.path.awake(ctx); err != nil {
		return nil, err
	}
	fault := t.path.draw(&t.script)
	if fault.Kind == LandsLate {
		go t.landLate(context.WithoutCancel(ctx), cloneGroup(g), fault.Delay)
		return nil, ErrStoreFault
	}
	return perform(ctx, t.path, fault, func() ([]bool, error) { return t.Table.Commit(ctx, g) })
}

// perform runs op before or after its fault, as the kind requires.
func perform[T any](ctx context.Context, s *Store, fault StoreFault, op func() ([]T, error)) ([]T, error) {
	if fault.Kind == ReplyLost || fault.Kind == ReplySlow {
		reply, err := op()
		op = func() ([]T, error) { return reply, err }
	}
	if err := s.suffer(ctx, fault); err != nil {
		return nil, err
	}
	return op()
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
