package collections

import (
	"context"
	"fmt"
	"iter"
	"reflect"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ordered"
	"github.com/granary/granary/internal/router"
)

// An ID identifies an item within its collection. Ids start at 1, rise in the order
// of adding, and are never used again, even after [Collection.Clear].
type ID uint64

// An Item is a value with its id.
type Item[T any] struct {
	ID    ID `json:"id"`
	Value T  `json:"value"`
}

// An Order is a direction of traversal.
type Order uint8

const (
	// Latest starts at the item that was added last. It is the zero Order.
	Latest Order = iota
	// Earliest starts at the item that was added first.
	Earliest
)

// String returns the name of the order.
func (o Order) String() string {
	switch o {
	case Latest:
		return "Latest"
	case Earliest:
		return "Earliest"
	}
	return fmt.Sprintf("Order(%d)", uint8(o))
}

// A Collection is a list of values in the order of their adding. T is any type that
// a grain can store, and a value may occur more than once.
type Collection[T any] struct {
	list handle
	plan *codec.Plan[T]
	zero []byte // the encoding of an empty T, for fingerprints
}

// NewCollection returns the collection with this name, whose calls are made through c.
func NewCollection[T any](c granary.Caller, name string) *Collection[T] {
	t, empty := reflect.TypeFor[T](), new(T)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
		reflect.ValueOf(empty).Elem().Set(reflect.New(t))
	}
	l := &Collection[T]{list: newHandle(c, name, itemType(t))}
	var err error
	if l.plan, err = codec.For[T](); err != nil {
		l.list.invalid = err
		return l
	}
	l.zero, _ = l.plan.Append(nil, empty) // a marshaler may refuse it, which leaves no fields to omit
	return l
}

// itemType describes t in words that are stored. They are loose, since types may
// be renamed and changed.
func itemType(t reflect.Type) string {
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return "boolean items"
	case k >= reflect.Int && k <= reflect.Float64:
		return "number items"
	case k == reflect.Slice || k == reflect.Array:
		return "list items"
	default:
		return k.String() + " items"
	}
}

// encode returns a value as it is stored: its fingerprint, then its encoding with
// any fields of a newer type that it must keep.
func (c *Collection[T]) encode(value *T, keep *codec.Unknown) (string, error) {
	if c.list.invalid != nil {
		return "", c.list.refuse(c.list.invalid)
	}
	buffer := codec.NewBuffer()
	defer buffer.Release()
	b, _, err := c.plan.AppendStored(buffer.Bytes, value, keep)
	if err != nil {
		return "", c.list.refuse(err)
	}
	buffer.Bytes = b
	if len(b) > MaxItemBytes {
		return "", c.list.refuse(fmt.Errorf("the item takes %d bytes; the limit is %d", len(b), MaxItemBytes))
	}
	sum, err := fingerprint(b, c.zero)
	if err != nil {
		return "", c.list.refuse(err)
	}
	return string(sum[:]) + string(b), nil
}

// decodeStored also returns the fields that T does not know.
func (c *Collection[T]) decodeStored(e ordered.Entry) (Item[T], *codec.Unknown, error) {
	item := Item[T]{ID: ID(e.ID)}
	encoding := e.Value[min(ordered.SumBytes, len(e.Value)):]
	unknown, err := c.plan.DecodeStored([]byte(encoding), &item.Value, router.OriginOf(c.list.caller))
	if err != nil {
		return Item[T]{}, nil, c.list.named(fmt.Errorf("item %d: %w", e.ID, err))
	}
	return item, unknown, nil
}

func (c *Collection[T]) decode(e ordered.Entry) (Item[T], error) {
	item, _, err := c.decodeStored(e)
	return item, err
}

// Add appends a value, and returns its id.
func (c *Collection[T]) Add(ctx context.Context, value T) (ID, error) {
	stored, err := c.encode(&value, nil)
	if err != nil {
		return 0, err
	}
	result, err := c.list.change(ctx, ordered.Change{Verb: ordered.Append, Values: []string{stored}})
	return ID(result.ID), err
}

// AddAll appends the values in order, and returns their ids. Up to 500 values of
// 7 MiB in all are added atomically. More take several commits, and beside an error
// the ids are of those known to have been added.
func (c *Collection[T]) AddAll(ctx context.Context, values ...T) (ids []ID, err error) {
	stored := make([]string, len(values))
	for i := range values {
		if stored[i], err = c.encode(&values[i], nil); err != nil {
			return nil, err
		}
	}
	err = c.list.changeInParts(ctx, ordered.Change{Verb: ordered.Append, Values: stored}, func(r ordered.Result) {
		for i := range r.Changed {
			ids = append(ids, ID(r.ID)+ID(i))
		}
	})
	return ids, err
}

// Remove removes the item with this id, and reports whether there was one.
func (c *Collection[T]) Remove(ctx context.Context, id ID) (bool, error) {
	result, err := c.list.change(ctx, ordered.Change{Verb: ordered.RemoveID, ID: uint64(id)})
	return result.Changed > 0, err
}

// RemoveValue removes the earliest item that equals value, and reports whether there
// was one. Values are equal if they encode alike, whatever the order of their maps.
func (c *Collection[T]) RemoveValue(ctx context.Context, value T) (bool, error) {
	stored, err := c.encode(&value, nil)
	if err != nil {
		return false, err
	}
	result, err := c.list.change(ctx, ordered.Change{Verb: ordered.RemoveSum, Values: []string{stored[:ordered.SumBytes]}})
	return result.Changed > 0, err
}

func (c *Collection[T]) entry(ctx context.Context, id ID) (ordered.Entry, error) {
	page, err := c.list.span(ctx, ordered.Span{From: uint64(id), Before: uint64(id) + 1, Limit: 1})
	if err != nil {
		return ordered.Entry{}, err
	}
	if len(page.Entries) == 0 {
		return ordered.Entry{}, c.list.named(fmt.Errorf("%w: %d", ErrNotFound, id))
	}
	return page.Entries[0], nil
}

// Get returns the value of the item with this id, or [ErrNotFound].
func (c *Collection[T]) Get(ctx context.Context, id ID) (T, error) {
	entry, err := c.entry(ctx, id)
	if err != nil {
		return *new(T), err
	}
	item, err := c.decode(entry)
	return item.Value, err
}

// Set replaces the value of the item with this id, or returns [ErrNotFound]. The item
// keeps its id, its place, and any fields that a newer version of T stored in it.
func (c *Collection[T]) Set(ctx context.Context, id ID, value T) error {
	for {
		old, err := c.entry(ctx, id)
		if err != nil {
			return fault.NotRun("%w", err)
		}
		_, keep, err := c.decodeStored(old)
		if err != nil {
			return fault.NotRun("%w", err)
		}
		stored, err := c.encode(&value, keep)
		if err != nil {
			return err
		}
		// This changes nothing if another change came in between, which may have
		// stored other fields to keep.
		result, err := c.list.change(ctx, ordered.Change{Verb: ordered.Replace, ID: uint64(id), Values: []string{stored, old.Value[:ordered.SumBytes]}})
		if err != nil || result.Changed > 0 {
			return err
		}
	}
}

// Previous returns the nearest item that was added before id, if there is one. The
// item with that id may have been removed. Id 0 gives the latest item.
func (c *Collection[T]) Previous(ctx context.Context, id ID) (Item[T], bool, error) {
	return c.neighbour(ctx, Latest, id)
}

// Next returns the nearest item that was added after id, if there is one. The item
// with that id may have been removed. Id 0 gives the earliest item.
func (c *Collection[T]) Next(ctx context.Context, id ID) (Item[T], bool, error) {
	return c.neighbour(ctx, Earliest, id)
}

func (c *Collection[T]) neighbour(ctx context.Context, order Order, id ID) (Item[T], bool, error) {
	page, err := c.list.after(ctx, order, id, 1)
	if err != nil || len(page.Entries) == 0 {
		return Item[T]{}, false, err
	}
	item, err := c.decode(page.Entries[0])
	return item, err == nil, err
}

// Len returns the number of items.
func (c *Collection[T]) Len(ctx context.Context) (int64, error) { return c.list.len(ctx) }

// Page returns up to limit items, or fewer once they pass 4 MiB. The cursor is ""
// for the first page, and then the Next of the page before.
func (c *Collection[T]) Page(ctx context.Context, order Order, cursor string, limit int) (granary.Page[Item[T]], error) {
	return readPage(ctx, &c.list, order, cursor, limit, c.decode)
}

// Items yields every item, reading a page at a time. It ends after an error.
func (c *Collection[T]) Items(ctx context.Context, order Order) iter.Seq2[Item[T], error] {
	return allPages(func(cursor string) (granary.Page[Item[T]], error) {
		return c.Page(ctx, order, cursor, iteratorLimit)
	})
}

// All is like [Collection.Items], for the values alone.
func (c *Collection[T]) All(ctx context.Context, order Order) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		c.Items(ctx, order)(func(item Item[T], err error) bool { return yield(item.Value, err) })
	}
}

// Clear removes every item at once. The store's space is freed in the background.
func (c *Collection[T]) Clear(ctx context.Context) error { return c.list.clear(ctx) }
