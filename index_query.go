package granary

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/router"
)

// Ref is the constraint that a generated reference type satisfies.
type Ref interface{ ID() GrainID }

// List returns a page of the grains that R refers to and that have any [State]
// stored, each once. Shorter keys come first. It needs no index, and otherwise
// works like a query of an [Index].
func List[R Ref](ctx context.Context, c Caller, cursor string, limit int) (Page[R], error) {
	grainType, mistake := grainTypeOf[R]()
	return query[R](ctx, c, "listing "+reflect.TypeFor[R]().Name(), mistake, limit, func(ctx context.Context, source index.Source) (index.Page, error) {
		return index.List(ctx, source.Journal, grainType, cursor, limit)
	})
}

// grainTypeOf fails unless R is laid out as an [ident.Ref].
func grainTypeOf[R Ref]() (string, error) {
	t := reflect.TypeFor[R]()
	if t.Kind() != reflect.Struct || t.NumField() != 1 || t.Field(0).Type != reflect.TypeFor[ident.Ref]() {
		return "", fmt.Errorf("%v is not a generated reference type", t)
	}
	var zero R
	return zero.ID().Type, nil
}

// query reads a page of keys, and makes references of them that call from c. The
// mistake includes that of [grainTypeOf].
func query[R Ref](ctx context.Context, c Caller, what any, mistake error, limit int, read func(context.Context, index.Source) (index.Page, error)) (Page[R], error) {
	err := mistake
	if router.IsNil(c) {
		err = errors.New("the caller is nil")
	}
	var found index.Page
	if err == nil {
		err = router.OriginOf(c).Query(ctx, func(ctx context.Context, source index.Source) (err error) {
			found, err = read(ctx, source)
			return err
		})
	}
	if err != nil {
		return Page[R]{}, fault.NotRun("granary: %v: %w", what, err)
	}
	page := Page[R]{Next: found.Next, Limit: limit, Content: make([]R, len(found.Keys))}
	for i, key := range found.Keys {
		*(*ident.Ref)(unsafe.Pointer(&page.Content[i])) = ident.Ref{Site: router.OriginOf(c), Key: key}
	}
	return page, nil
}
