package collections

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ordered"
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
	plan, err := codec.For[T]()
	if err != nil {
		l := &Collection[T]{list: newHandle(c, name, "")}
		l.list.invalid = err
		return l
	}
	t := itemTypeOf(plan)
	return &Collection[T]{newHandle(c, name, t.holds), plan, t.zero}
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
//
// It takes one look-up, unless T has changed other than by gaining fields. Then it
// reads through the items that another version of T may have written.
func (c *Collection[T]) RemoveValue(ctx context.Context, value T) (bool, error) {
	stored, err := c.encode(&value, nil)
	if err != nil {
		return false, err
	}
	change := ordered.Change{Verb: ordered.RemoveSum, Values: []string{stored[:ordered.SumBytes]}}
	result, err := c.list.change(ctx, change)
	if change.ID = result.ID; err == nil && change.ID > 0 {
		if removed, err := c.removeByReading(ctx, change.Values[0], change.ID); removed || err != nil {
			return removed, err
		}
		result, err = c.list.change(ctx, change)
	}
	return result.Changed > 0, err
}

// removeByReading removes the earliest item up to id last that, read as a T, has
// the fingerprint sum.
func (c *Collection[T]) removeByReading(ctx context.Context, sum string, last uint64) (bool, error) {
	for span := (ordered.Span{Before: last + 1, Limit: iteratorLimit}); ; {
		page, err := c.list.span(ctx, span)
		if err != nil {
			return false, fault.NotRun("%w", err)
		}
		i := slices.IndexFunc(page.Entries, func(e ordered.Entry) bool { return c.readsAs(e, sum) })
		if i < 0 && !page.More {
			return false, nil
		} else if i < 0 {
			span.From = page.Entries[len(page.Entries)-1].ID + 1
			continue
		}
		found := page.Entries[i]
		result, err := c.list.change(ctx, ordered.Change{Verb: ordered.RemoveID, ID: found.ID, Values: []string{found.Value[:ordered.SumBytes]}})
		if err != nil || result.Changed > 0 {
			return result.Changed > 0, err
		}
		span.From = found.ID // it has changed since it was read
	}
}

// readsAs reports whether e is a T with the fingerprint sum.
func (c *Collection[T]) readsAs(e ordered.Entry, sum string) bool {
	item, err := c.decode(e)
	if err != nil {
		return false
	}
	stored, err := c.encode(&item.Value, nil)
	return err == nil && stored[:ordered.SumBytes] == sum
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
		result, err := c.list.change(ctx, ordered.Change{
			Verb: ordered.Replace, ID: uint64(id), Values: []string{stored, old.Value[:ordered.SumBytes]}, Foreign: keep != nil,
		})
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
