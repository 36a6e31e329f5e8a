package router

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A Type describes one grain interface of this program. Two of them may share a
// name, as two builds of one grain do.
type Type struct {
	Name string
	Key  ident.KeyKind
	// index finds the type's table in a life without hashing.
	index int
}

var types atomic.Int64

// NewType describes a grain interface.
func NewType(name string, key ident.KeyKind) *Type {
	return &Type{Name: name, Key: key, index: int(types.Add(1) - 1)}
}

// Traits are a method's directives.
type Traits struct {
	ReadOnly, Interleave, OneWay, Idempotent bool
	Timeout                                  time.Duration
}

// A signature is the part of a Method that does not depend on its Go types.
type signature struct {
	Traits
	grainType *Type
	name      string
	// fullName is Type.Method, by which other silos know it.
	fullName string
	mode     scheduler.Mode
	// unplaced and placed describe a call of it that finds no slot.
	unplaced, placed *catalog.Arrival
	pace             *pace
	unfiltered       bool
}

// repeatable reports whether a call that may have run can be made again.
func (s *signature) repeatable() bool { return s.ReadOnly || s.Idempotent }

func (s *signature) describe(key string) string {
	return ident.GrainID{Type: s.grainType.Name, Key: key}.String() + "." + s.name
}

// A Method is one method of the grain interface G, with its parameters gathered
// in the struct A and its results in R.
type Method[G, A, R any] struct {
	signature
	invoke func(context.Context, G, A) (R, error)

	// Plans are built on first use, so that initialisation stays cheap.
	planned sync.Once
	args    *codec.Plan[A]
	results *codec.Plan[R]
	unfit   error

	callSize, replySize buffer.Guess
}

// NewMethod describes a method of t, which invoke calls.
func NewMethod[G, A, R any](t *Type, name string, traits Traits, invoke func(context.Context, G, A) (R, error)) *Method[G, A, R] {
	mode := scheduler.Exclusive
	if traits.Interleave {
		mode = scheduler.Interleaved
	} else if traits.ReadOnly {
		mode = scheduler.Shared
	}
	return &Method[G, A, R]{signature: newSignature(t, name, traits, mode), invoke: invoke}
}

// Unfiltered keeps m, a method of the runtime's own, from the user's filters.
func (m *Method[G, A, R]) Unfiltered() *Method[G, A, R] {
	m.unfiltered = true
	return m
}

func newSignature(t *Type, name string, traits Traits, mode scheduler.Mode) signature {
	return signature{
		Traits: traits, grainType: t, name: name, fullName: t.Name + "." + name, mode: mode, pace: newPace(),
		unplaced: &catalog.Arrival{Method: name}, placed: &catalog.Arrival{Method: name, Placed: true},
	}
}

func (s *signature) arrival(c claim) *catalog.Arrival {
	if c == placed {
		return s.placed
	}
	return s.unplaced
}

// plan reports whether the method's parameters and results can be carried.
func (m *Method[G, A, R]) plan() error {
	m.planned.Do(m.buildPlans)
	return m.unfit
}

func (m *Method[G, A, R]) buildPlans() {
	var argsErr, resultsErr error
	m.args, argsErr = codec.TupleFor[A]()
	m.results, resultsErr = codec.TupleFor[R]()
	m.unfit = errors.Join(argsErr, resultsErr)
}

func (m *Method[G, A, R]) describeMethod() *signature { return &m.signature }

// An AnyMethod is a [Method] of any types.
type AnyMethod interface {
	describeMethod() *signature
	plan() error
	decodeArgs(b []byte, site ident.Site) (any, error)
	serve(in *inbound)
}

// instance keeps a grain's object under its own type, so that a call needs no
// conversion between interfaces.
type instance[G any] struct{ object G }

// NewInstance wraps what a grain's constructor returned.
func NewInstance[G any](object G) catalog.Instance { return &instance[G]{object} }

func (i *instance[G]) Object() any { return i.object }
