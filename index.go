package granary

import (
	"context"
	"errors"
	"reflect"
	"runtime"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/router"
)

var (
	// ErrDuplicate means that a write was refused because another grain has the
	// same value in a [Unique] index. Its message names the value and that grain.
	ErrDuplicate = index.ErrDuplicate
	// ErrIndexIncomplete means that a query was refused because the index may lack
	// grains, or a write because a [Unique] index has yet to free the value. Its
	// message says why.
	ErrIndexIncomplete = index.ErrIncomplete
	// ErrInvalidCursor means that a cursor is malformed, or belongs to another query.
	ErrInvalidCursor = cursor.ErrInvalid
	// ErrInvalidLimit means that a page's limit is not from 1 to 1,000.
	ErrInvalidLimit = cursor.ErrLimit
)

// An Index finds grains, as references of type R, by a value of type V in their
// state. It is a [HostOption]: give it to the type's Host function on every silo.
//
// Its entries change in the same commit as the state, so a query sees every write
// that was acknowledged before it. A query reads the store and activates no grain.
// Like a call, it gives up a grain's turn while it waits, and times out.
//
// Results are ordered by value, and then by the text of the grain's key. Pass ""
// as the first cursor, and then each page's Next. A limit is from 1 to 1,000.
//
// An index that is added to existing state is filled in the background, once every
// silo that hosts the type has it. Until then a query waits for three seconds, and
// fails with [ErrIndexIncomplete].
type Index[R Ref, V any] struct {
	hostOption
	index *index.Index
}

type hostOption = router.OptionFunc

// NewIndex defines an index on the named [State] of the grains that R refers to:
//
//	var byCents = granary.NewIndex[AccountRef]("ledger", "cents", func(l *Ledger) int64 { return l.Cents })
//
// V is a string, an integer, a float, a bool or a time.Time, or a type defined as
// one of those. The function must be quick, must depend only on what is stored of
// the state, and must not change it. If a later build changes its results, the
// index is filled again: see [IndexVersion]. Mistakes are reported by [Start], and by queries.
func NewIndex[R Ref, T, V any](state, name string, value func(*T) V, options ...IndexOption) *Index[R, V] {
	var values func(*T, func(V))
	if value != nil {
		values = func(state *T, add func(V)) { add(value(state)) }
	}
	return newIndex[R](index.Definition{State: state, Name: name}, value, values, options)
}

// NewMultiIndex is like [NewIndex], for any number of values in one state, or none.
// A grain appears once for each distinct value. One state may have 500 values over
// all its indexes.
func NewMultiIndex[R Ref, T, V any](state, name string, values func(*T) []V, options ...IndexOption) *Index[R, V] {
	var each func(*T, func(V))
	if values != nil {
		each = func(state *T, add func(V)) {
			for _, v := range values(state) {
				add(v)
			}
		}
	}
	return newIndex[R](index.Definition{State: state, Name: name, Multi: true}, values, each, options)
}

// newIndex takes the user's function, and each, which passes on its values one by one.
func newIndex[R Ref, T, V, Result any](d index.Definition, function func(*T) Result, each func(*T, func(V)), options []IndexOption) *Index[R, V] {
	var refErr, kindErr, funcErr error
	d.GrainType, refErr = grainTypeOf[R]()
	d.Kind, kindErr = index.KindOf(reflect.TypeFor[V]())
	if each == nil {
		funcErr = errors.New("its function is nil")
	}
	for _, option := range options {
		if option.change != nil {
			option.change(&d)
		}
	}
	x := index.New(d, index.Code{
		StateType: reflect.TypeFor[T](),
		Function:  runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name(),
		Values: func(values []string, prefix string, state any) []string {
			each(state.(*T), func(v V) { values = append(values, d.Kind.Encode(prefix, reflect.ValueOf(v))) })
			return values
		},
		Decode: decodeState[T],
	}, errors.Join(refErr, kindErr, funcErr))
	return &Index[R, V]{func(h *router.Hosting) { h.Indexes = append(h.Indexes, &index.Hosted{Index: x}) }, x}
}

func decodeState[T any](payload []byte, site ident.Site) (state any, strange bool, err error) {
	plan, err := codec.For[T]()
	if err != nil {
		return nil, false, err
	}
	value := new(T)
	unknown, err := plan.DecodeStored(payload, value, site)
	return value, unknown != nil, err
}

// An IndexOption changes the definition of an [Index].
type IndexOption struct{ change func(*index.Definition) }

// Unique lets only one grain have each value. A write that would give it to a second
// stores nothing, and fails with [ErrDuplicate]. [State.Update] then restores the
// state's Value; after [State.Write] the activation is discarded, as after any
// failed write. While the index is incomplete, it knows only some of the values.
func Unique() IndexOption {
	return IndexOption{func(d *index.Definition) { d.Unique = true }}
}

// IndexVersion tells an index from earlier ones of the same name whose function gave
// other results. Changing it has the index filled afresh. The default is 0.
//
// Without it a changed function is found out too, but only by reading the stored states
// in the background. Until that meets one whose values differ, queries use the old ones.
func IndexVersion(version int) IndexOption {
	return IndexOption{func(d *index.Definition) { d.Version = version }}
}

// Equal returns a page of the grains that have the value v.
func (x *Index[R, V]) Equal(ctx context.Context, c Caller, v V, cursor string, limit int) (Page[R], error) {
	return x.find(ctx, c, index.Span{From: x.code(v), Only: true}, cursor, limit)
}

// Range returns a page of the grains with a value v such that from <= v < before.
func (x *Index[R, V]) Range(ctx context.Context, c Caller, from, before V, cursor string, limit int) (Page[R], error) {
	return x.find(ctx, c, index.Span{From: x.code(from), Before: x.code(before)}, cursor, limit)
}

// From is [Index.Range] without an upper bound.
func (x *Index[R, V]) From(ctx context.Context, c Caller, from V, cursor string, limit int) (Page[R], error) {
	return x.find(ctx, c, index.Span{From: x.code(from)}, cursor, limit)
}

// Before is [Index.Range] without a lower bound.
func (x *Index[R, V]) Before(ctx context.Context, c Caller, before V, cursor string, limit int) (Page[R], error) {
	return x.find(ctx, c, index.Span{Before: x.code(before)}, cursor, limit)
}

// List is [Index.Range] without bounds.
func (x *Index[R, V]) List(ctx context.Context, c Caller, cursor string, limit int) (Page[R], error) {
	return x.find(ctx, c, index.Span{}, cursor, limit)
}

func (x *Index[R, V]) code(v V) string {
	if x.index.Mistake != nil {
		return ""
	}
	return x.index.Kind.Encode("", reflect.ValueOf(v))
}

func (x *Index[R, V]) find(ctx context.Context, c Caller, span index.Span, cursor string, limit int) (Page[R], error) {
	return query[R](ctx, c, x.index, x.index.Mistake, limit, func(ctx context.Context, source index.Source) (index.Page, error) {
		return x.index.Find(ctx, source, span, cursor, limit)
	})
}
