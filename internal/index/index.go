// Package index finds grains by their state.
//
// Two invariants make an answer right:
//
//   - A state's record lists exactly the entries that the store holds for it.
//     Whoever replaces the record, on any build, changes the entries in the same
//     batch, and deletes those of indexes that it does not know. So an entry is
//     never wrong for the shape that it was made in; it can only be missing. See [Writer].
//   - While the status of a type calls an index complete, none is missing, and all
//     are of the shape that its hosts have. See [Keeper].
//
// Both take it that the function of an index stays the same. A [comparison] finds out
// when it has not.
//
// docs/storage-format.md describes the records.
package index

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/shape"
)

// Failures that callers can match, also across silos.
var (
	ErrDuplicate  = errors.New("duplicate value")
	ErrIncomplete = errors.New("the index is incomplete")
)

func init() {
	fault.RegisterValue("granary.ErrDuplicate", ErrDuplicate)
	fault.RegisterValue("granary.ErrIndexIncomplete", ErrIncomplete)
}

const indexesMax = 64

// A Definition says what an index holds. Two builds have the same index if they
// agree on all of it.
type Definition struct {
	GrainType, State, Name string
	Kind                   Kind
	Unique, Multi          bool
	Version                int
}

// Code is the part of an index that depends on its Go types.
type Code struct {
	StateType reflect.Type
	// Function is the symbol of the user's function.
	Function string
	// Values appends the values of a state, given by pointer, each encoded by
	// [Kind.Encode] after prefix.
	Values func(values []string, prefix string, state any) []string
	// Decode returns a pointer to a stored state, and whether that had fields which
	// its Go type lacks.
	Decode func(payload []byte, site ident.Site) (state any, strange bool, err error)
}

// An Index belongs to no silo, so that it can be a package's variable.
type Index struct {
	Definition
	Code
	// Mistake is why it can be neither hosted nor queried, or nil.
	Mistake error
	// root is the node that its entries start from.
	root string
	// complete is the token under which a query last found it complete.
	complete atomic.Uint64
}

// New returns an index, which carries any mistake, its own or the one given.
func New(d Definition, code Code, mistake error) *Index {
	x := &Index{Definition: d, Code: code, Mistake: mistake}
	if err := ident.CheckName(d.Name); err != nil {
		x.Mistake = errors.Join(x.Mistake, fmt.Errorf("its name: %w", err))
	}
	if err := ident.CheckName(d.State); err != nil {
		x.Mistake = errors.Join(x.Mistake, fmt.Errorf("its state's name: %w", err))
	}
	class := plainRoot
	if d.Unique {
		class = uniqueRoot
	}
	x.root = nodeOf(class, fmt.Sprintf("%s\x00%s\x00%s\x00%v\x00%t\x00%d", d.GrainType, d.State, d.Name, d.Kind, d.Multi, d.Version))
	return x
}

func nodeOf(class byte, name string) string {
	sum := sha256.Sum256([]byte(name))
	return string(append([]byte{class}, sum[:nodeBytes-1]...))
}

func (x *Index) String() string {
	return "index " + ident.Printable(x.Name) + " of " + cmp.Or(x.GrainType, "an unknown type")
}

// Mark stands for the index among its type's methods in a manifest, and in the
// type's status.
func (x *Index) Mark() string { return fmt.Sprintf("#%x", x.root) }

// entries appends the entries of a state, given by pointer.
func (x *Index) entries(entries []string, state any) (all []string, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("%w in the function of %v: %v", fault.ErrPanic, x, recovered)
		}
	}()
	all = x.Values(entries, x.root, state)
	for _, entry := range all[len(entries):] {
		if err := x.Kind.check(entry[nodeBytes:]); err != nil {
			return nil, fmt.Errorf("%v: %w", x, err)
		}
	}
	return all, nil
}

func (x *Index) owns(entry string) bool { return entry[:nodeBytes] == x.root }

func (x *Index) duplicate(entry, holder string) error {
	return fmt.Errorf("%w: in the unique %v, %s belongs to %v",
		ErrDuplicate, x, x.Kind.format(entry[nodeBytes:]), ident.GrainID{Type: x.GrainType, Key: holder})
}

// A Hosted is an index together with one constructor of its grain type.
type Hosted struct {
	*Index
	// Upgrades are those of its state. Its entries hold for their last shape only.
	Upgrades shape.Chain
	// confirmed is set once the constructor has declared the state that the index expects.
	confirmed atomic.Bool
}

// Confirm takes the Go type with which a constructor declared the index's state,
// or nil if it did not, and reports a mismatch.
func (x *Hosted) Confirm(declared reflect.Type) error {
	switch {
	case declared == nil:
		return fmt.Errorf("%v is on the state %q, which the constructor does not declare; an index takes the name given to NewState first, and then its own", x, x.State)
	case declared != x.StateType:
		return fmt.Errorf("%v reads the state %q as %v, but the constructor declares it as %v", x, x.State, x.StateType, declared)
	case !x.confirmed.Load():
		x.confirmed.Store(true)
	}
	return nil
}

// Check reports what keeps a grain type from being hosted with these indexes.
func Check(grainType string, indexes []*Hosted) error {
	if len(indexes) > indexesMax {
		return fmt.Errorf("it has %d indexes; the limit is %d", len(indexes), indexesMax)
	}
	var mistakes []error
	for i, x := range indexes {
		switch {
		case x.Mistake != nil:
			mistakes = append(mistakes, fmt.Errorf("%v: %w", x, x.Mistake))
		case x.GrainType != grainType:
			mistakes = append(mistakes, fmt.Errorf("%v was given to another grain type, %s", x, grainType))
		case x.Upgrades.Confirm(x.StateType) != nil:
			mistakes = append(mistakes, fmt.Errorf("%v does not fit its state: %w", x, x.Upgrades.Confirm(x.StateType)))
		case slices.ContainsFunc(indexes[:i], func(earlier *Hosted) bool { return earlier.Name == x.Name }):
			mistakes = append(mistakes, fmt.Errorf("two indexes are named %q", x.Name))
		}
	}
	return errors.Join(mistakes...)
}

// ownerOf returns the index that an entry belongs to, or nil.
func ownerOf(indexes []*Hosted, entry string) *Hosted {
	for _, x := range indexes {
		if x.owns(entry) {
			return x
		}
	}
	return nil
}
