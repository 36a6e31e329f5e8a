package collections

import "context"

// A Cursor is one reader's position in a [Collection]. It holds nothing on any silo
// and needs no closing. Each step reads the collection as it is then. A Cursor is
// not safe for concurrent use.
type Cursor[T any] struct {
	collection *Collection[T]
	order      Order
	current    Item[T]
}

// Cursor returns a cursor that stands before the first item in the given order.
func (c *Collection[T]) Cursor(order Order) *Cursor[T] {
	return &Cursor[T]{collection: c, order: order}
}

// Current returns the item at which the cursor stands, as it was on arrival. Before
// the first move it is zero.
func (c *Cursor[T]) Current() Item[T] { return c.current }

// MoveNext moves to the following item, and reports whether there is one. If not,
// or on an error, the cursor stays where it is, and a later call may succeed.
func (c *Cursor[T]) MoveNext(ctx context.Context) (bool, error) {
	item, ok, err := c.collection.neighbour(ctx, c.order, c.current.ID)
	if ok {
		c.current = item
	}
	return ok, err
}

// Peek returns the id of the following item, if there is one, without moving.
func (c *Cursor[T]) Peek(ctx context.Context) (ID, bool, error) {
	page, err := c.collection.list.after(ctx, c.order, c.current.ID, 1)
	if err != nil || len(page.Entries) == 0 {
		return 0, false, err
	}
	return ID(page.Entries[0].ID), true, nil
}

// Skip moves to the item with this id, or stays and returns [ErrNotFound].
func (c *Cursor[T]) Skip(ctx context.Context, id ID) error {
	value, err := c.collection.Get(ctx, id)
	if err == nil {
		c.current = Item[T]{id, value}
	}
	return err
}

// Reset moves back to before the first item.
func (c *Cursor[T]) Reset() { c.current = Item[T]{} }

// SetOrder sets the direction in which the cursor goes on from where it stands.
func (c *Cursor[T]) SetOrder(order Order) { c.order = order }

// Position returns the cursor as opaque, URL-safe text, for [Cursor.Resume] or
// [Collection.Page] in the same order.
func (c *Cursor[T]) Position() string { return c.collection.list.cursorAt(c.order, c.current.ID) }

// Resume goes on from a Position, or from the Next of a page. Until the next move,
// Current has only its id.
func (c *Cursor[T]) Resume(position string) error {
	id, err := c.collection.list.parseCursor(c.order, position)
	if err == nil {
		c.current = Item[T]{ID: id}
	}
	return err
}
