package collections

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
)

// getAllCalls bounds the calls that one GetAll has open.
const getAllCalls = 32

// A Listing is a *[Directory] or a *[BigDirectory].
type Listing[K granary.Key] interface {
	Keys(ctx context.Context, cursor string, limit int) (granary.Page[K], error)
	keys() *keySet[K]
}

// Stateful is a reference to a grain that reports its state.
type Stateful[S any] interface {
	GetState(ctx context.Context) (S, error)
}

// GetAll returns the states of one page of the listed grains, in the directory's
// order. GetRef is their generated Get function. Up to 32 are called at a time. If
// one fails, so does the page, with an error that names its key.
func GetAll[K granary.Key, R Stateful[S], S any](ctx context.Context, directory Listing[K], getRef func(granary.Caller, K) R, cursor string, limit int) (granary.Page[S], error) {
	listed, err := directory.Keys(ctx, cursor, limit)
	if err != nil {
		return granary.Page[S]{}, err
	}
	set, states := directory.keys(), make([]S, len(listed.Content))
	var taken atomic.Int64
	fetch := func(ctx context.Context) (err error) {
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(states) {
				return nil
			}
			key := listed.Content[i]
			if states[i], err = getRef(set.list.caller, key).GetState(ctx); err != nil {
				taken.Store(int64(len(states))) // the page is lost, so start no more calls
				return fmt.Errorf("GetState of %s: %w", ident.Printable(ident.FormatKey(set.kind, key)), err)
			}
		}
	}
	fetchers := slices.Repeat([]func(context.Context) error{fetch}, min(getAllCalls, len(states)))
	if err := granary.All(ctx, fetchers...); err != nil {
		return granary.Page[S]{}, set.list.named(err)
	}
	return granary.Page[S]{Next: listed.Next, Limit: limit, Content: states}, nil
}

// States yields what [GetAll] returns, for every page. It ends after an error.
func States[K granary.Key, R Stateful[S], S any](ctx context.Context, directory Listing[K], getRef func(granary.Caller, K) R) iter.Seq2[S, error] {
	return allPages(func(cursor string) (granary.Page[S], error) {
		return GetAll(ctx, directory, getRef, cursor, iteratorLimit)
	})
}
