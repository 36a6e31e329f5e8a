package collections

import (
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ordered"
	"github.com/granary/granary/internal/router"
)

// An itemType is what takes too long to work out for every handle.
type itemType struct {
	holds string
	zero  []byte
}

var itemTypes sync.Map // *codec.Plan[T] → itemType

func itemTypeOf[T any](plan *codec.Plan[T]) itemType {
	if t, ok := itemTypes.Load(plan); ok {
		return t.(itemType)
	}
	empty, outline := new(T), plan.Outline()
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(empty).Elem().Set(reflect.New(t.Elem()))
	}
	zero, err := plan.Append(nil, empty)
	if err != nil {
		// A marshaler refuses its zero. Fingerprints then omit no field, so a new one changes them.
		outline.Parts = append(outline.Parts, codec.Part{Form: strconv.Itoa(len(outline.Parts))})
	}
	t := itemType{ordered.Holds(outline), zero}
	itemTypes.Store(plan, t)
	return t
}

// encode returns a value as it is stored: its fingerprint, then its encoding with
// any fields of a newer type that it must keep.
func (c *Collection[T]) encode(value *T, keep *codec.Unknown) (string, error) {
	if c.list.invalid != nil {
		return "", c.list.refuse(c.list.invalid)
	}
	buf := buffer.Get(0)
	defer buf.Release()
	b, _, err := c.plan.AppendStored(buf.Bytes, value, keep)
	if err != nil {
		return "", c.list.refuse(err)
	}
	buf.Bytes = b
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
	unknown, err := c.plan.DecodeStored([]byte(e.Encoding()), &item.Value, router.OriginOf(c.list.caller))
	if err != nil {
		return Item[T]{}, nil, c.list.named(fmt.Errorf("item %d: %w", e.ID, err))
	}
	return item, unknown, nil
}

func (c *Collection[T]) decode(e ordered.Entry) (Item[T], error) {
	item, _, err := c.decodeStored(e)
	return item, err
}
