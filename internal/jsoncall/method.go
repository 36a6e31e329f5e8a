// Package jsoncall calls grains with JSON: directly in a program that has their Go
// types, and through a silo's translation in one that has not.
package jsoncall

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/jsonmap"
	"github.com/granary/granary/internal/router"
)

// A Type is a grain interface with the methods that it declares. The runtime's
// own are not among them.
type Type struct {
	*router.Type
	mu      sync.Mutex
	methods []*Method
}

var types sync.Map // reflect.Type → *Type

// Register records t as the description of the interface G.
func Register[G any](t *router.Type) *Type {
	registered := &Type{Type: t}
	types.Store(reflect.TypeFor[G](), registered)
	return registered
}

// Lookup returns the description of a grain interface, or nil.
func Lookup(iface reflect.Type) *Type {
	found, _ := types.Load(iface)
	t, _ := found.(*Type)
	return t
}

// Methods returns the methods in the order in which they were added.
func (t *Type) Methods() []*Method {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.methods)
}

// A Method can be called with JSON once [Method.Plan] has succeeded.
type Method struct {
	Name string
	router.Traits
	Params  jsonmap.Params
	Results jsonmap.Results

	grainType *router.Type
	typed     typed
	planned   sync.Once
	unfit     error
}

// typed is the part of a Method that knows its Go types. Arguments and results
// are pointers to their structs.
type typed interface {
	types() (args, results reflect.Type)
	newArgs() any
	call(ctx context.Context, ref ident.Ref, args any) (results any, err error)
	encodeArgs(args any) ([]byte, error)
	decodeResults(b []byte, site ident.Site) (results any, err error)
}

// Add gives t a method.
func Add[G, A, R any](t *Type, name string, m *router.Method[G, A, R]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.methods = append(t.methods, &Method{Name: name, Traits: m.Traits, grainType: t.Type, typed: method[G, A, R]{m}})
}

// Plan reports whether the method's parameters and results have a JSON form.
func (m *Method) Plan() error {
	m.planned.Do(func() {
		args, results := m.typed.types()
		var argsErr, resultsErr error
		m.Params, argsErr = jsonmap.ParamsOf(args)
		m.Results, resultsErr = jsonmap.ResultsOf(results)
		if err := errors.Join(argsErr, resultsErr); err != nil {
			m.unfit = fmt.Errorf("%s.%s cannot be called with JSON: %w", m.grainType.Name, m.Name, err)
		}
	})
	return m.unfit
}

// An InputError is a mistake in a call's type, key, method or JSON.
type InputError struct {
	// Field is a JSON pointer, if the mistake is in one field.
	Field   string
	Message string
}

func (e *InputError) Error() string { return e.Message }

// Is makes the error match ErrNotRun.
func (e *InputError) Is(target error) bool { return target == fault.ErrNotRun }

// read reads a call's arguments. Its error is an [*InputError], unless the user's
// unmarshaler is at fault.
func (m *Method) read(key string, params []byte, site ident.Site) (args any, err error) {
	if err := m.grainType.Key.Check(key); err != nil {
		return nil, &InputError{Message: err.Error()}
	}
	args = m.typed.newArgs()
	if err = m.Params.Read(params, args, site); err == nil {
		return args, nil
	}
	if e, ok := errors.AsType[*jsonmap.Error](err); ok && e.Cause == nil {
		return nil, &InputError{Field: e.Field, Message: e.Message()}
	}
	return nil, fault.NotRun("granary: %s.%s: %w: %w", m.grainType.Name, m.Name, fault.ErrPanic, err)
}

// Call makes an ordinary call with the JSON object params, and appends the JSON of
// its results to out, which may be params[:0].
func (m *Method) Call(ctx context.Context, from *router.Origin, key string, params, out []byte) ([]byte, error) {
	args, err := m.read(key, params, from)
	if err != nil {
		return out, err
	}
	results, err := m.typed.call(ctx, ident.Ref{Site: from, Key: key}, args)
	if err != nil {
		return out, err
	}
	if out, err = m.Results.Append(out, results); err != nil {
		return out, undeliverable(ident.GrainID{Type: m.grainType.Name, Key: key}, m.Name, err)
	}
	return out, nil
}

// undeliverable says what the router does of results that cannot be carried.
func undeliverable(grain ident.GrainID, method string, cause error) error {
	return fault.Unknown("granary: %v.%s: the method ran, but its results cannot be given as JSON: %w", grain, method, cause)
}

type method[G, A, R any] struct{ *router.Method[G, A, R] }

func (method[G, A, R]) types() (args, results reflect.Type) {
	return reflect.TypeFor[A](), reflect.TypeFor[R]()
}

func (method[G, A, R]) newArgs() any { return new(A) }

func (m method[G, A, R]) call(ctx context.Context, ref ident.Ref, args any) (any, error) {
	results, err := m.Call(ctx, ref, *args.(*A))
	return &results, err
}

func (m method[G, A, R]) encodeArgs(args any) ([]byte, error) { return m.EncodeArgs(args.(*A)) }

func (m method[G, A, R]) decodeResults(b []byte, site ident.Site) (any, error) {
	results := new(R)
	return results, m.DecodeResults(b, results, site)
}
