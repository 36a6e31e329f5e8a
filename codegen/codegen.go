// Package codegen is what the output of granarygen calls. It is not for use by
// hand, and may change with the generator.
package codegen

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/erase"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/jsoncall"
	"github.com/granary/granary/internal/router"
)

// Version1 is named by generated code, so that it stops compiling against a
// release that it does not fit.
const Version1 = true

type (
	// Ref is the only field of a generated reference type.
	Ref = ident.Ref
	// Traits are a method's directives.
	Traits = router.Traits
	// None stands for no parameters, or no results.
	None = struct{}
)

// Result holds a method's only result.
type Result[T any] struct {
	Value T `granary:"result"`
}

// A Type describes the grain interface G, whose keys are of type K.
type Type[G, K any] struct {
	grainType *router.Type
	json      *jsoncall.Type
}

// NewType describes a grain interface that is stored under name.
func NewType[G, K any](name string) Type[G, K] {
	kind, ok := ident.KindOf(reflect.TypeFor[K]())
	if !ok {
		panic(fmt.Sprintf("granary: %v is not a key type; run go generate again", reflect.TypeFor[K]()))
	}
	t := router.NewType(name, kind)
	return Type[G, K]{t, jsoncall.Register[G](t)}
}

// Ref returns a reference that calls from c, or the zero one if c is nil, as after a
// failed start.
func (t Type[G, K]) Ref(c granary.Caller, key K) Ref {
	var from *router.Origin
	// A case of its own makes the commonest look-up an inlined one.
	if silo, ok := c.(*granary.Silo); ok && silo != nil {
		from = router.OriginOf(silo)
	} else if !router.IsNil(c) {
		from = router.OriginOf(c)
	} else {
		return Ref{}
	}
	return Ref{Site: from, Key: ident.FormatKey(t.grainType.Key, key)}
}

// Key returns the key of the grain that ref refers to.
func (t Type[G, K]) Key(ref Ref) K { return ident.ParseKey[K](t.grainType.Key, ref.Key) }

// Host pairs the interface with its implementation.
func (t Type[G, K]) Host(construct func(*granary.Grain, K) G, options []granary.HostOption, methods ...router.AnyMethod) granary.GrainType {
	h := &router.Hosting{Type: t.grainType, Methods: methods, Translate: t.json.Translate, IdleTimeout: 15 * time.Minute}
	h.Construct = func(r *router.Router, a *catalog.Activation) catalog.Instance {
		g := new(granary.Grain)
		router.Bind(g, r, a)
		return router.NewInstance(construct(g, ident.ParseKey[K](t.grainType.Key, a.ID().Key)))
	}
	if construct == nil {
		h.Mistakes = append(h.Mistakes, errors.New("the constructor is nil"))
	}
	for i, option := range options {
		if option == nil {
			h.Mistakes = append(h.Mistakes, fmt.Errorf("option %d is nil", i))
			continue
		}
		h.Apply(option)
	}
	router.AddBuiltins[G](h, builtins...)
	router.AddSalvaging[G](h, erase.Method)
	return h
}

// NewMethod describes a method of t, with its parameters gathered in the struct A
// and its results in R.
func NewMethod[G, K, A, R any](t Type[G, K], name string, traits Traits, invoke func(context.Context, G, A) (R, error)) *router.Method[G, A, R] {
	m := router.NewMethod(t.grainType, name, traits, invoke)
	jsoncall.Add(t.json, name, m)
	return m
}

// RegisterError registers an exported error variable of a grain's package.
func RegisterError(name string, sentinel error) { fault.RegisterValue(name, sentinel) }

// RegisterErrorType registers an exported error type of a grain's package.
func RegisterErrorType[E error](name string) { fault.RegisterType[E](name) }
