package collections

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/ordered"
)

// iteratorLimit is the size of the pages that an iterator reads.
const iteratorLimit = 256

// A handle is the untyped part of a directory or collection.
type handle struct {
	caller  granary.Caller
	ref     listRef
	holds   string // the type of its values, in words that are stored
	invalid error  // what was wrong with the constructor's arguments
}

func newHandle(c granary.Caller, name, holds string) handle {
	h := handle{caller: c, ref: getList(c, name), holds: holds}
	if len(name) > ordered.MaxNameBytes {
		h.invalid = fmt.Errorf("the name has %d bytes; the limit is %d", len(name), ordered.MaxNameBytes)
	}
	return h
}

// named puts the collection's name before an error, unless that is nil.
func (h *handle) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("collections: %s: %w", ident.Printable(h.ref.Key()), err)
}

// refuse is the error of a call that changed nothing.
func (h *handle) refuse(cause error) error { return h.named(fault.NotRun("%w", cause)) }

func (h *handle) change(ctx context.Context, c ordered.Change) (ordered.Result, error) {
	if h.invalid != nil {
		return ordered.Result{}, h.refuse(h.invalid)
	}
	c.Holds = h.holds
	result, refusal, err := h.ref.Change(ctx, c)
	if len(refusal) > 0 {
		return ordered.Result{}, h.refuse(fault.Read(refusal, nil))
	}
	return result, h.named(err)
}

// changeInParts makes a change of any number of values, one commit's worth at a time.
func (h *handle) changeInParts(ctx context.Context, c ordered.Change, done func(ordered.Result)) error {
	for rest, begun := c.Values, false; len(rest) > 0; {
		n, size := 0, 0
		for ; n < min(len(rest), ordered.MaxValues) && size+len(rest[n]) <= ordered.GroupBytes; n++ {
			size += len(rest[n])
		}
		c.Values, rest = rest[:n], rest[n:]
		result, err := h.change(ctx, c)
		if err != nil && begun {
			return fault.Ran(err)
		} else if err != nil {
			return err
		}
		begun = begun || result.Changed > 0
		done(result)
	}
	return nil
}

func (h *handle) len(ctx context.Context) (int64, error) {
	if h.invalid != nil {
		return 0, h.refuse(h.invalid)
	}
	n, err := h.ref.Len(ctx, h.holds)
	return n, h.named(err)
}

func (h *handle) clear(ctx context.Context) error {
	_, err := h.change(ctx, ordered.Change{Verb: ordered.Clear})
	return err
}

func (h *handle) span(ctx context.Context, span ordered.Span) (ordered.Page, error) {
	if h.invalid != nil {
		return ordered.Page{}, h.refuse(h.invalid)
	}
	page, err := h.ref.Page(ctx, h.holds, span)
	return page, h.named(err)
}

// after reads the entries that follow id in the given order. Id 0 precedes them all.
func (h *handle) after(ctx context.Context, order Order, id ID, limit int) (ordered.Page, error) {
	switch order {
	case Latest:
		return h.span(ctx, ordered.Span{Before: uint64(id), Reverse: true, Limit: limit})
	case Earliest:
		return h.span(ctx, ordered.Span{From: uint64(max(id, id+1)), Limit: limit})
	default:
		return ordered.Page{}, h.refuse(fmt.Errorf("%v is neither Latest nor Earliest", order))
	}
}

func (h *handle) scope(order Order) string {
	return "collections\x00" + order.String() + "\x00" + h.ref.Key()
}

// cursorAt returns the cursor of what follows id. Ids only rise and are never used
// again, so it holds whatever becomes of that item.
func (h *handle) cursorAt(order Order, id ID) string {
	if id == 0 {
		return ""
	}
	return cursor.Encode(h.scope(order), binary.BigEndian.AppendUint64(nil, uint64(id)))
}

func (h *handle) parseCursor(order Order, text string) (ID, error) {
	position, err := cursor.Decode(h.scope(order), text)
	switch {
	case err != nil:
		return 0, h.refuse(err)
	case text == "":
		return 0, nil
	case len(position) != binary.Size(ID(0)):
		return 0, h.refuse(cursor.ErrMalformed)
	}
	return ID(binary.BigEndian.Uint64(position)), nil
}

func readPage[T any](ctx context.Context, h *handle, order Order, from string, limit int, decode func(ordered.Entry) (T, error)) (granary.Page[T], error) {
	if err := cursor.CheckLimit(limit); err != nil {
		return granary.Page[T]{}, h.refuse(err)
	}
	id, err := h.parseCursor(order, from)
	if err != nil {
		return granary.Page[T]{}, err
	}
	found, err := h.after(ctx, order, id, limit)
	if err != nil {
		return granary.Page[T]{}, err
	}
	page := granary.Page[T]{Limit: limit, Content: make([]T, len(found.Entries))}
	for i, entry := range found.Entries {
		if page.Content[i], err = decode(entry); err != nil {
			return granary.Page[T]{}, err
		}
		id = ID(entry.ID)
	}
	if found.More {
		page.Next = h.cursorAt(order, id)
	}
	return page, nil
}

// allPages yields the content of every page. It ends after an error.
func allPages[T any](read func(cursor string) (granary.Page[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for next := ""; ; {
			page, err := read(next)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Content {
				if !yield(item, nil) {
					return
				}
			}
			if next = page.Next; next == "" {
				return
			}
		}
	}
}
