package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/shape"
	"github.com/granary/granary/store"
)

// A State is one named, stored value of a grain.
type State interface {
	Name() string
	Type() reflect.Type
	// Site is where the references in it make their calls from.
	Site() ident.Site
	// Load receives its record, in the present shape, before OnActivate.
	Load(persist.Record) error
	// Updating reports whether a change is under way that may be rolled back.
	Updating() bool
	// Reset makes it what it is with nothing stored.
	Reset() error
}

// Declare adds a state, and panics unless the grain's constructor is running.
func (a *Activation) Declare(s State) {
	x := a.declaring("NewState", s.Name())
	x.states = append(x.states, s)
}

func (a *Activation) declaring(function, name string) *extras {
	if a.Instance != nil {
		panic(fmt.Sprintf("granary: %s(%q) belongs in the grain's constructor, so that its value is there before the first call", function, name))
	}
	return a.needExtras()
}

func (a *Activation) loadStates(ctx context.Context) error {
	var states []State
	x := a.extras.Load()
	if x != nil {
		states = x.states
	}
	if err := a.checkOptions(states); err != nil || len(states) == 0 {
		return err
	}
	names := make([]string, len(states))
	for i, s := range states {
		if err := checkStateName(s.Name(), names[:i]); err != nil {
			return fmt.Errorf("NewState: %w", err)
		}
		names[i] = s.Name()
	}
	if a.slot.table().Workers > 0 {
		return errors.New("NewState: a stateless worker has many activations, so it cannot have state")
	}
	records, err := a.reportLoad(ctx, names)
	if err != nil {
		return err
	}
	// The lease may have lapsed during the load. Pinned waits for it, and discards
	// the seat if it has ended.
	if err := cmp.Or(a.Seat.Pinned(func() {}), a.Seat.Err()); err != nil {
		return err
	}
	for i, s := range states {
		record, err := a.slot.table().Upgrades[names[i]].Upgrade(names[i], records[i], s.Site())
		if err == nil {
			err = s.Load(record)
		}
		if err != nil {
			return fmt.Errorf("state %s: %w; its record is left as it is", names[i], err)
		}
	}
	x.loaded.Store(true)
	return nil
}

// Indexes returns those of the grain's type.
func (a *Activation) Indexes() []*index.Hosted { return a.slot.table().Indexes }

// checkOptions keeps a grain from running, and so from writing, past an index or
// an upgrade that does not fit its states.
func (a *Activation) checkOptions(states []State) error {
	typeOf := func(name string) reflect.Type {
		if i := slices.IndexFunc(states, func(s State) bool { return s.Name() == name }); i >= 0 {
			return states[i].Type()
		}
		return nil
	}
	for name, chain := range a.slot.table().Upgrades {
		declared := typeOf(name)
		if declared == nil {
			return fmt.Errorf("an upgrade is for the state %q, which the constructor does not declare", name)
		}
		if err := chain.Confirm(declared); err != nil {
			return fmt.Errorf("state %s: %w", name, err)
		}
	}
	for _, x := range a.Indexes() {
		if err := x.Confirm(typeOf(x.State)); err != nil {
			return err
		}
	}
	return nil
}

// passOn moves a grain that failed to activate because its state has a newer shape
// to a silo which knows that shape. It returns what the waiting calls are to be
// told, or nil if the failure stands.
func (a *Activation) passOn(failure error, memory map[string][]byte) error {
	newer, ok := errors.AsType[*shape.NewerError](failure)
	if !ok {
		return nil
	}
	c, wish := a.catalog(), Wish{Method: shape.Mark(newer.State, int(newer.Stored))}
	ctx, cancel := context.WithTimeout(c.life, offerTimeout)
	defer cancel()
	// A seat that was discarded before may have a successor in its slot.
	if !c.Mover.CanHost(ctx, a.slot.table().Name, wish) || !a.Seat.Discard(failure) {
		return nil
	}
	a.slot.failure.Store(nil)
	a.slot.departure.Store(&wish)
	return a.depart(memory)
}

func checkStateName(name string, earlier []string) error {
	if slices.Contains(earlier, name) {
		return fmt.Errorf("two states are named %q", name)
	}
	return ident.CheckName(name)
}

// UnderTurn runs an operation on the named state, keeping the turn throughout so
// that no other request sees the value in the middle of a change.
func (a *Activation) UnderTurn(name string, op func() error) (err error) {
	refusal := errNotLoaded
	if a.needExtras().loaded.Load() {
		refusal = a.Seat.Pinned(func() { err = op() })
	}
	if refusal != nil {
		return fault.NotRun("granary: state %s of %v: %w", name, a.ID(), refusal)
	}
	// The grain may have a successor by now, so its method must unwind.
	if cause := a.Seat.Err(); cause != nil && err == nil {
		return fault.Unknown("granary: state %s of %v: %w", name, a.ID(), cause)
	}
	return err
}

var errNotLoaded = errors.New("it is not loaded until the constructor has returned; use OnActivate")

// Commit runs one write of the named state. If that fails, memory and store may
// differ, so the activation is discarded.
func (a *Activation) Commit(name string, write func(*persist.Journal, ident.GrainID) error) error {
	x := a.needExtras()
	// Either this sees a discard, or whoever discarded sees this write.
	x.writing.Add(1)
	defer x.writing.Add(-1)
	if cause := a.Seat.Err(); cause != nil {
		return fault.NotRun("granary: state %s of %v: %w", name, a.ID(), cause)
	}
	if a.slot.deleted.Load() {
		return fault.NotRun("granary: state %s of %v: %w", name, a.ID(), errDeleted)
	}
	var err error
	if method := a.Seat.Running(); a.slot.table().ReadOnly[method] {
		// The runtime repeats such calls, so the write could apply twice.
		err = fault.NotRun("granary: state %s of %v: %s is marked //granary:readonly, so it cannot write", name, a.ID(), method)
	} else {
		err = write(a.catalog().Journal, a.ID())
	}
	if err != nil {
		a.catalog().Logger.Warn("write failed, so the activation is discarded", "grain", a.ID(), "state", name, "error", err)
		a.Discard(err)
	}
	return err
}

// Journal returns the way to the store, for reading.
func (a *Activation) Journal() *persist.Journal { return a.catalog().Journal }

// Apply commits a batch on the grain's behalf, by the rules of a state's write. The
// name is for messages.
func (a *Activation) Apply(name string, batch store.Batch) error {
	a.needExtras().loaded.Store(true) // from now on it may have writes to settle
	return a.UnderTurn(name, func() error {
		return a.Commit(name, func(j *persist.Journal, _ ident.GrainID) error { return j.Apply(batch) })
	})
}

// settleWrites returns once no write of this activation can land any more, or
// the silo's life is over and its fence takes care of that.
func (a *Activation) settleWrites() {
	x, c := a.extras.Load(), a.catalog()
	if x == nil || !x.loaded.Load() {
		return
	}
	for x.writing.Load() > 0 && c.life.Err() == nil { // only when it is abandoned in mid-write
		time.Sleep(5 * time.Millisecond)
	}
	_ = c.Journal.Settled(c.life)
}
