package router

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// builtinPrefix keeps built-in methods apart from the user's, which are Go names.
const builtinPrefix = "granary:"

// A Builtin is a method of the runtime's own that every hosted type has. It is
// routed, admitted and timed like any other, so it activates its grain and
// interleaves in a reentrant one. Filters and MayInterleave do not see it.
type Builtin[A, R any] struct {
	name   string
	traits Traits
	run    func(context.Context, *catalog.Activation, A) (R, error)
}

// NewBuiltin describes a built-in method, whose name has no dot. Run has the turn.
// Silos serve it once it is among those given to [AddBuiltins].
func NewBuiltin[A, R any](name string, traits Traits, run func(context.Context, *catalog.Activation, A) (R, error)) *Builtin[A, R] {
	return &Builtin[A, R]{builtinPrefix + name, traits, run}
}

// Name returns the name that manifests list the method under.
func (b *Builtin[A, R]) Name() string { return b.name }

// A parcel holds a built-in method's argument or result, already encoded, since
// no one place knows both their types and the grain's interface.
type parcel struct{ Encoded []byte }

// Call calls the method on a grain whose Go type this program need not have.
func (b *Builtin[A, R]) Call(ctx context.Context, from *Origin, grain ident.GrainID, args A) (result R, err error) {
	if err := ident.CheckName(grain.Type); err != nil {
		return result, fault.NotRun("granary: the type of grain %v: %w", grain, err)
	}
	// No life has this index, so the call is encoded and finds its method by name.
	t := &Type{Name: grain.Type, Key: roomiestKind(grain.Key), index: math.MaxInt}
	m := NewMethod[any, parcel, parcel](t, b.name, b.traits, nil).Unfiltered()
	var p parcel
	if p.Encoded, err = codec.Marshal(args); err != nil {
		return result, m.notRun(grain.Key, err)
	}
	if p, err = m.Call(ctx, ident.Ref{Site: from, Key: grain.Key}, p); err != nil || b.traits.OneWay {
		return result, err
	}
	if result, err = codec.Unmarshal[R](p.Encoded); err != nil {
		return result, m.unknown(grain.Key, err)
	}
	return result, nil
}

// roomiestKind guesses a kind for a caller's check of a key's length. The host
// checks the key against the real one.
func roomiestKind(key string) ident.KeyKind {
	if len(key) > ident.MaxKeyBytes {
		for _, kind := range [...]ident.KeyKind{ident.Int64CompoundKey, ident.UUIDCompoundKey} {
			if kind.Check(key) == nil {
				return kind
			}
		}
	}
	return ident.StringKey
}

// An AnyBuiltin is a [Builtin] of any types.
type AnyBuiltin interface {
	describeBuiltin() (string, Traits)
	serve(*catalog.Activation, *scheduler.Request, parcel) (parcel, error)
}

func (b *Builtin[A, R]) describeBuiltin() (string, Traits) { return b.name, b.traits }

func (b *Builtin[A, R]) serve(a *catalog.Activation, r *scheduler.Request, p parcel) (parcel, error) {
	args, err := codec.Unmarshal[A](p.Encoded)
	if err != nil {
		return parcel{}, fmt.Errorf("the arguments of %s cannot be decoded: %w", b.name, err)
	}
	result, err := b.run(r, a, args)
	if err != nil {
		return parcel{}, err
	}
	p.Encoded, err = codec.Marshal(result)
	return p, err
}

// AddBuiltins gives built-in methods to h, which hosts the interface G and has had
// its options applied.
func AddBuiltins[G any](h *Hosting, builtins ...AnyBuiltin) {
	for _, b := range builtins {
		name, traits := b.describeBuiltin()
		h.Methods = append(h.Methods, NewMethod(h.Type, name, traits, func(ctx context.Context, _ G, p parcel) (parcel, error) {
			r := ctx.(*scheduler.Request) // no filter has come between
			return b.serve(catalog.Of(r.Seat()), r, p)
		}).Unfiltered())
	}
	if ask := h.MayInterleave; ask != nil {
		h.MayInterleave = func(grain ident.GrainID, method string, args any) bool {
			return !strings.HasPrefix(method, builtinPrefix) && ask(grain, method, args)
		}
	}
}
