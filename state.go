package granary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/store"
)

// State is a durable value of one grain.
//
// Its operations need the turn, and keep it until they return, so no other
// request sees a value in the middle of its write. They do not heed the
// cancellation of their context: a write that has begun is seen through.
//
// After a failed write, memory and store may differ. So the activation is
// discarded, even if the method ignores the error; its caller gets
// [ErrUnknownOutcome], and the next call loads what the store holds. The one
// exception is an Update that an [Index] refuses.
type State[T any] struct {
	// Value is the state, loaded before OnActivate. If nothing is stored, it is
	// zero or whatever the constructor put there.
	Value T

	grain   *Grain
	name    string
	plan    *codec.Plan[T]
	version store.Version
	// unknown holds the stored fields that T lacks, for the next write to keep.
	unknown *codec.Unknown
	// initial is what the constructor put in Value, or nil for zero.
	initial *T
	// indexed is nil unless the state has an index, or its record has entries.
	indexed  *index.Writer
	size     buffer.Guess
	shape    uint8
	updating bool
}

// NewState declares a state of the grain. Call it in the grain's constructor. The
// name is stored, and is unique within the grain.
func NewState[T any](g *Grain, name string) *State[T] {
	s := &State[T]{grain: g, name: name}
	g.activation().Declare((*declared[T])(s))
	return s
}

// declared is the side of a State that its activation sees.
type declared[T any] State[T]

func (d *declared[T]) Name() string                     { return d.name }
func (d *declared[T]) Type() reflect.Type               { return reflect.TypeFor[T]() }
func (d *declared[T]) Site() ident.Site                 { return router.OriginOf(d.grain) }
func (d *declared[T]) Load(record persist.Record) error { return (*State[T])(d).load(record) }
func (d *declared[T]) Updating() bool                   { return d.updating }

func (d *declared[T]) Reset() (err error) {
	d.version, d.unknown = store.Absent, nil
	d.Value, err = (*State[T])(d).copyOf(d.initial)
	return err
}

func (s *State[T]) load(record persist.Record) (err error) {
	s.shape = record.Shape
	if s.plan, err = codec.For[T](); err != nil {
		return err
	}
	if s.indexed, err = index.NewWriter(s.grain.activation().Indexes(), router.OriginOf(s.grain), s.name, record); err != nil {
		return err
	}
	if !reflect.ValueOf(&s.Value).Elem().IsZero() {
		s.initial = new(T)
		*s.initial, err = s.copyOf(&s.Value)
	}
	if err != nil || !record.Exists() {
		return err
	}
	var value T
	if s.unknown, err = s.plan.DecodeStored(record.Value, &value, router.OriginOf(s.grain)); err != nil {
		return fmt.Errorf("the stored record cannot be decoded: %w", err)
	}
	s.Value, s.version = value, record.Version
	return nil
}

func (s *State[T]) copyOf(value *T) (zero T, _ error) {
	if value == nil {
		return zero, nil
	}
	return s.plan.Snapshot(value)
}

// Exists reports whether the store holds this state.
func (s *State[T]) Exists() bool { return s.version != store.Absent }

// Write stores Value. When it returns nil, the write is durable.
func (s *State[T]) Write(ctx context.Context) error {
	return s.operate(ctx, "write", func() error { return s.grain.activation().Commit(s.name, s.write) })
}

func (s *State[T]) write(journal *persist.Journal, id GrainID) error {
	buf := s.size.Get()
	defer buf.Release()
	encoded, unknown, err := s.plan.AppendStored(buf.Bytes, &s.Value, s.unknown)
	if err != nil {
		return s.refuse(err)
	}
	buf.Bytes = encoded
	s.size.Learn(len(encoded))
	var version store.Version
	if s.indexed == nil {
		version = store.NewVersion()
		err = journal.Replace(id, s.name, s.version, persist.Record{Version: version, Value: encoded, Shape: s.shape}, nil)
	} else {
		version, err = s.indexed.Write(journal, id, &s.Value, encoded)
	}
	if err == nil {
		s.version, s.unknown = version, unknown
	}
	return err
}

// Update calls fn to change Value, and writes it. If fn fails, Update restores
// Value, writes nothing and returns fn's error. It does the same if an [Index]
// refuses the new value, as with [ErrDuplicate], and the activation lives on.
//
// The turn is kept throughout, even if fn calls grains, so updates in a reentrant
// grain never lose one another.
func (s *State[T]) Update(ctx context.Context, fn func(*T) error) error {
	return s.operate(ctx, "update", func() error {
		before, err := s.plan.Snapshot(&s.Value)
		if err != nil {
			return s.refuse(err)
		}
		s.updating = true
		changed := false
		defer func() { // deferred, because the method may recover from fn's panic
			if s.updating = false; !changed {
				s.Value = before
			}
		}()
		if err := fn(&s.Value); err != nil {
			return err
		}
		changed = true
		var refusal error
		err = s.grain.activation().Commit(s.name, func(journal *persist.Journal, id GrainID) error {
			err := s.write(journal, id)
			if index.Refused(err) { // the store is as it was, and Value soon will be
				changed, refusal = false, err
				return nil
			}
			return err
		})
		return cmp.Or(err, refusal)
	})
}

// Clear removes the state from the store, and sets Value to what it is in a grain
// that has never been written.
func (s *State[T]) Clear(ctx context.Context) error {
	return s.operate(ctx, "clear", func() error {
		return s.grain.activation().Commit(s.name, func(journal *persist.Journal, id GrainID) error {
			value, err := s.copyOf(s.initial)
			if err != nil {
				return s.refuse(err)
			}
			if s.indexed == nil {
				err = journal.Clear(id, s.name, s.version)
			} else {
				err = s.indexed.Clear(journal, id)
			}
			if err == nil {
				s.Value, s.version, s.unknown = value, store.Absent, nil
			}
			return err
		})
	})
}

func (s *State[T]) operate(ctx context.Context, operation string, op func() error) error {
	t := router.OriginOf(s.grain).Telemetry()
	if t == nil {
		return s.underTurn(op)
	}
	if ctx == nil { // turning telemetry on must break nothing that worked
		ctx = context.Background()
	}
	return t.State(ctx, s.grain.ID(), s.name, operation, func(context.Context) error { return s.underTurn(op) })
}

func (s *State[T]) underTurn(op func() error) error {
	return s.grain.activation().UnderTurn(s.name, func() error {
		if s.updating { // a rollback could not undo it
			return s.refuse(errInsideUpdate)
		}
		return op()
	})
}

var errInsideUpdate = errors.New("it cannot be written from inside its own Update")

func (s *State[T]) refuse(cause error) error {
	return fault.NotRun("granary: state %s of %v: %w", s.name, s.grain.ID(), cause)
}
