package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
}

// NewMethod describes a method of t, which invoke calls.
func NewMethod[G, A, R any](t *Type, name string, traits Traits, invoke func(context.Context, G, A) (R, error)) *Method[G, A, R] {
	mode := scheduler.Exclusive
	if traits.Interleave {
		mode = scheduler.Interleaved
	} else if traits.ReadOnly {
		mode = scheduler.Shared
	}
	return &Method[G, A, R]{signature: signature{traits, t, name, t.Name + "." + name, mode}, invoke: invoke}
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

// A Hosting is a grain type that a silo is to host, with its options.
type Hosting struct {
	Type    *Type
	Methods []AnyMethod
	// Construct runs the user's constructor, and wraps its result by [NewInstance].
	Construct func(*Router, *catalog.Activation) catalog.Instance

	Reentrant     bool
	MayInterleave func(grain ident.GrainID, method string, args any) bool
	Workers       int
	IdleTimeout   time.Duration
	// Mistakes are what was wrong with the options.
	Mistakes []error
}

// A Hosted is a [Hosting] that users can hold but not open.
type Hosted interface{ hosting() *Hosting }

func (h *Hosting) hosting() *Hosting { return h }

// HostingOf opens h.
func HostingOf(h Hosted) *Hosting { return h.hosting() }

// Name returns the stored name of the grain type.
func (h *Hosting) Name() string { return h.Type.Name }

// An Option changes a [Hosting].
type Option interface{ apply(*Hosting) }

// OptionFunc makes an [Option] of a function.
type OptionFunc func(*Hosting)

func (f OptionFunc) apply(h *Hosting) { f(h) }

// Apply changes h by option.
func (h *Hosting) Apply(option Option) { option.apply(h) }

// Check reports what keeps the type from being hosted.
func (h *Hosting) Check() error {
	mistakes := append(slices.Clone(h.Mistakes), ident.CheckName(h.Type.Name))
	for _, m := range h.Methods {
		if err := m.plan(); err != nil {
			mistakes = append(mistakes, fmt.Errorf("method %s: %w", m.describeMethod().name, err))
		}
	}
	return errors.Join(mistakes...)
}

// statelessMark stands among the methods of a stateless worker in a manifest,
// so that silos which do not host it still spread their calls.
const statelessMark = "[stateless]"

// Manifest lists the hosted types and their sorted methods, for other silos.
func (r *Router) Manifest() map[string][]string {
	manifest := make(map[string][]string, len(r.Hostings))
	for _, h := range r.Hostings {
		var names []string
		for _, m := range h.Methods {
			names = append(names, m.describeMethod().name)
		}
		if h.Workers > 0 {
			names = append(names, statelessMark)
		}
		slices.Sort(names)
		manifest[h.Type.Name] = names
	}
	return manifest
}

// Specs describes the hosted types to a catalog.
func (r *Router) Specs() []*catalog.Spec {
	var specs []*catalog.Spec
	for _, h := range r.Hostings {
		specs = append(specs, &catalog.Spec{
			Name: h.Type.Name, Reentrant: h.Reentrant, Workers: h.Workers, IdleTimeout: h.IdleTimeout,
			Construct: func(a *catalog.Activation) catalog.Instance { return h.Construct(r, a) },
		})
	}
	return specs
}

// instance keeps a grain's object under its own type, so that a call needs no
// conversion between interfaces.
type instance[G any] struct{ object G }

// NewInstance wraps what a grain's constructor returned.
func NewInstance[G any](object G) catalog.Instance { return &instance[G]{object} }

func (i *instance[G]) Object() any { return i.object }
