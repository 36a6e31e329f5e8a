// Package shape takes stored state from the shape that it was written in to the
// one that this build uses.
package shape

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
)

// A Step takes a state from the shape before Shape to that one.
type Step struct {
	Shape    int
	From, To reflect.Type
	// apply goes from payload to payload, so that an upgraded value is exactly what
	// writing and loading it would give, and shares no memory.
	apply   func(payload []byte, site ident.Site) ([]byte, error)
	mistake error
}

// NewStep makes a step of the user's function.
func NewStep[From, To any](shape int, upgrade func(From) (To, error)) Step {
	from, fromErr := codec.For[From]()
	to, toErr := codec.For[To]()
	s := Step{Shape: shape, From: reflect.TypeFor[From](), To: reflect.TypeFor[To](), mistake: errors.Join(fromErr, toErr)}
	switch {
	case upgrade == nil:
		s.mistake = errors.New("its function is nil")
	case shape < 1 || shape > math.MaxUint8:
		s.mistake = fmt.Errorf("it must lead to a shape from 1 to %d; state starts in shape 0", math.MaxUint8)
	}
	s.apply = func(payload []byte, site ident.Site) (_ []byte, err error) {
		defer func() {
			if recovered := recover(); recovered != nil {
				err = fmt.Errorf("%w: %v", fault.ErrPanic, recovered)
			}
		}()
		var old From
		if err := from.DecodeWhole(payload, &old, site); err != nil {
			return nil, err
		}
		next, err := upgrade(old)
		if err != nil {
			return nil, fault.Returned(err, nil)
		}
		return to.Append(nil, &next)
	}
	return s
}

// A Chain holds the steps of one state, by shape. With none, the shape is 0.
type Chain []Step

// Shape returns the shape that this build writes.
func (c Chain) Shape() uint8 {
	if len(c) == 0 {
		return 0
	}
	return uint8(c[len(c)-1].Shape)
}

// Confirm reports a chain that does not end in the Go type that its state has.
func (c Chain) Confirm(stateType reflect.Type) error {
	if len(c) > 0 && c[len(c)-1].To != stateType {
		return fmt.Errorf("its last upgrade, to shape %d, returns %v and not %v", c.Shape(), c[len(c)-1].To, stateType)
	}
	return nil
}

func (c Chain) check() error {
	for i, s := range c {
		switch {
		case s.mistake != nil:
			return fmt.Errorf("the upgrade to shape %d: %w", s.Shape, s.mistake)
		case i == 0:
		case s.Shape == c[i-1].Shape:
			return fmt.Errorf("two upgrades lead to shape %d", s.Shape)
		case s.Shape != c[i-1].Shape+1:
			return fmt.Errorf("the upgrade to shape %d is missing", c[i-1].Shape+1)
		case s.From != c[i-1].To:
			return fmt.Errorf("the upgrade to shape %d returns %v, but the one to shape %d takes %v", c[i-1].Shape, c[i-1].To, s.Shape, s.From)
		}
	}
	return nil
}

// A NewerError says that a record has a shape which only a later build knows.
type NewerError struct {
	State         string
	Stored, Known uint8
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("a newer build stored it in shape %d, and this one knows none past %d", e.Stored, e.Known)
}

// Upgrade returns the record of the named state as this build would write it.
func (c Chain) Upgrade(state string, r persist.Record, site ident.Site) (_ persist.Record, err error) {
	missing := int(c.Shape()) - int(r.Shape)
	switch {
	case !r.Exists():
		missing = 0
	case missing < 0:
		return r, &NewerError{state, r.Shape, c.Shape()}
	case missing > len(c):
		return r, fmt.Errorf("it is stored in shape %d, and this build has no upgrade to shape %d", r.Shape, r.Shape+1)
	}
	for _, s := range c[len(c)-missing:] {
		if r.Value, err = s.apply(r.Value, site); err != nil {
			return r, fmt.Errorf("the upgrade to shape %d failed: %w", s.Shape, err)
		}
	}
	r.Shape = c.Shape()
	return r, nil
}

// Chains holds the upgrades of one grain type, by the name of their state.
type Chains map[string]Chain

// With returns cs, which may be nil, with one more step.
func (cs Chains) With(state string, s Step) Chains {
	if cs == nil {
		cs = Chains{}
	}
	cs[state] = append(cs[state], s)
	slices.SortStableFunc(cs[state], func(a, b Step) int { return a.Shape - b.Shape })
	return cs
}

// Check reports the chains whose steps do not fit together.
func (cs Chains) Check() error {
	var mistakes []error
	for _, state := range slices.Sorted(maps.Keys(cs)) {
		if err := errors.Join(ident.CheckName(state), cs[state].check()); err != nil {
			mistakes = append(mistakes, fmt.Errorf("upgrades of the state %q: %w", state, err))
		}
	}
	return errors.Join(mistakes...)
}

// Mark stands among a type's methods in the manifest of a silo whose state has
// reached that shape, or a later one.
func Mark(state string, shape int) string { return fmt.Sprintf("^%s %d", state, shape) }

// Marks returns those of every state.
func (cs Chains) Marks() (marks []string) {
	for state, c := range cs {
		for shape := range int(c.Shape()) {
			marks = append(marks, Mark(state, shape+1))
		}
	}
	return marks
}
