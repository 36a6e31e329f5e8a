// Package codec encodes, decodes and copies the values that grains exchange
// and store.
//
// A [Plan] is built once per type by reflection and drives all three, so a
// local copy cannot drift from what the wire delivers. The encoding is
// MessagePack, and can be read without the Go types:
//
//	struct              a map from field name to value, with every field
//	tuple               an array
//	time.Time           a timestamp if in UTC, else [timestamp, seconds east]
//	own marshaler       bin for binary, str for text, nil for a zero it can't read
//	big.Float           bin, in its gob form
//	reference           [grain type, key], or nil
//	pointer             nil, or what it points to
//	pointer to a nil    extension 1, whose one byte counts the pointers
package codec

import (
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/granary/granary/internal/ident"
)

const (
	// MaxBytes bounds the encoding of one value.
	MaxBytes = 16 << 20
	// MaxDepth bounds the pointers, slices and maps on the way to any part
	// of a value.
	MaxDepth = 25_000

	// maxGrownBytes bounds what a value may have grown to since it was
	// encoded, because its type gained fields. Such state must still load
	// and be snapshotted, or its grain could never shrink it.
	maxGrownBytes = 4 * MaxBytes
)

// Shared marks a struct as immutable. A struct whose first field is
// "_ Shared" and whose only other field is Value is encoded as that Value,
// and is not copied unless it can hold references, which need a new site.
type Shared struct{}

// A Plan handles values of type T. It is safe for concurrent use. No method
// lets its *T escape to the heap.
type Plan[T any] struct {
	root *node
	name string // starts the path in an error
	// readsBack is set if only decoding shows that an encoding can be decoded.
	readsBack bool
}

type planKey struct {
	plan  reflect.Type
	tuple bool
}

var plans sync.Map // planKey → *Plan[T]

// For returns the plan for T, or an error that names the part of T that
// cannot be carried and what to do about it.
func For[T any]() (*Plan[T], error) { return cached[T](false) }

// TupleFor returns the plan for a struct that holds a method's parameters or
// results. Its fields travel by position: missing trailing ones decode as
// zero and extra ones are skipped. Their tags only name them in errors.
func TupleFor[T any]() (*Plan[T], error) { return cached[T](true) }

func cached[T any](tuple bool) (*Plan[T], error) {
	key := planKey{reflect.TypeFor[*Plan[T]](), tuple}
	if p, ok := plans.Load(key); ok {
		return p.(*Plan[T]), nil
	}
	t := reflect.TypeFor[T]()
	build, name := (*builder).node, rootName(t)
	if tuple {
		build, name = (*builder).tuple, ""
	}
	root, err := new(builder).finish(build, t)
	if err != nil {
		return nil, at(name, err)
	}
	p, _ := plans.LoadOrStore(key, &Plan[T]{root, name, root.reaches((*node).mayNotDecode, map[*node]bool{})})
	return p.(*Plan[T]), nil
}

// ForError returns a plan for the error type E, a value or a pointer. Unlike
// [For] it carries unexported fields of E's own package, and it leaves to the
// caller the fields of type error or []error in E's struct, which it returns
// with their offsets from the start of that struct. Any other field of that
// struct that cannot be carried is left out.
func ForError[E error]() (*Plan[E], []reflect.StructField, error) {
	t := reflect.TypeFor[E]()
	var b builder
	root, err := b.finish((*builder).errorType, t)
	if err != nil {
		return nil, nil, at(rootName(t), err)
	}
	return &Plan[E]{root: root, name: rootName(t)}, b.causes, nil
}

// Append appends the encoding of *v to b. On failure it returns b as it was.
func (p *Plan[T]) Append(b []byte, v *T) ([]byte, error) {
	out, err := encode(b, p.root, unsafe.Pointer(v), nil, MaxBytes)
	return out, at(p.name, err)
}

// Decode fills *v, which must be zero, from the whole of b, and keeps no
// part of b. References make their calls from site. After a failure *v may
// be partly filled.
func (p *Plan[T]) Decode(b []byte, v *T, site ident.Site) error {
	d := decoder{site: site}
	return at(p.name, d.whole(b, p.root, unsafe.Pointer(v)))
}

// DecodeStored is like [Plan.Decode], and also returns the fields in b that
// T does not know, or nil if there are none.
func (p *Plan[T]) DecodeStored(b []byte, v *T, site ident.Site) (*Unknown, error) {
	d := decoder{site: site, keepUnknown: true}
	if err := d.whole(b, p.root, unsafe.Pointer(v)); err != nil {
		return nil, at(p.name, err)
	}
	u, err := d.unknown.follow(p.root, unsafe.Pointer(v))
	return u, at(p.name, err)
}

// DecodeWhole is like [Plan.Decode], and fails naming a field in b that T does
// not know.
func (p *Plan[T]) DecodeWhole(b []byte, v *T, site ident.Site) error {
	u, err := p.DecodeStored(b, v, site)
	if err != nil || u == nil {
		return err
	}
	return at(p.name, fmt.Errorf("the stored field %s is unknown, and would be lost; "+
		"add it to its struct or, to let it go, add the field _ struct{} `granary:\"%[1]s,drop\"`", ident.Printable(u.anyName())))
}

// AppendStored is like [Plan.Append], and puts the fields in u back with
// their owners, or fails naming one whose owner is in doubt. It returns what
// to pass next time if this encoding is stored; u itself never changes.
//
// It refuses what [Plan.DecodeStored] would, so that nothing unreadable is stored.
func (p *Plan[T]) AppendStored(b []byte, v *T, u *Unknown) ([]byte, *Unknown, error) {
	// With unknown fields, this pass only proves that v is finite.
	out, err := p.Append(b, v)
	if err != nil {
		return b, u, err
	}
	next, err := u.follow(p.root, unsafe.Pointer(v))
	if err == nil && next != nil {
		out, err = encode(out[:len(b)], p.root, unsafe.Pointer(v), next, MaxBytes)
	}
	if err != nil {
		return b, u, at(p.name, err)
	}
	if p.readsBack {
		if _, err := p.DecodeStored(out[len(b):], new(T), nowhere{}); err != nil {
			return b, u, fmt.Errorf("it could not be loaded again: %w", err)
		}
	}
	return out, next, nil
}

// nowhere is the site of references that are decoded only to be thrown away.
type nowhere struct{ ident.Site }

// Detach makes *v what encoding and decoding it at site would deliver, and
// fails whenever they would. Afterwards *v shares no mutable memory with what
// it held, which is untouched. The size is an estimate of the encoded bytes.
// What is marked [Shared] is neither copied nor looked into.
func (p *Plan[T]) Detach(v *T, site ident.Site) (size int, err error) {
	if n := p.root; len(n.steps) == 0 {
		if size = n.most + n.stringBytes(unsafe.Pointer(v)); size <= MaxBytes {
			return size, nil
		}
	}
	return p.copy(v, copier{site: site, limit: MaxBytes})
}

// Snapshot returns a deep copy of *v to roll back to. Unlike [Plan.Detach] it
// keeps skipped fields, shallowly, and leaves times and references as they are.
func (p *Plan[T]) Snapshot(v *T) (T, error) {
	snapshot := *v
	if _, err := p.copy(&snapshot, copier{snapshot: true, limit: maxGrownBytes}); err != nil {
		var zero T
		return zero, err
	}
	return snapshot, nil
}

func (p *Plan[T]) copy(v *T, c copier) (int, error) {
	err := c.whole(p.root, unsafe.Pointer(v))
	if c.size <= c.limit {
		return c.size, at(p.name, err)
	}
	// The estimate errs high, so the encoder has the last word. A copy that
	// stopped half way still holds the same value.
	encoded, err := encode(nil, p.root, unsafe.Pointer(v), nil, c.limit)
	if err == nil {
		c.size, c.depth, c.limit = 0, 0, math.MaxInt
		err = c.whole(p.root, unsafe.Pointer(v))
	}
	return len(encoded), at(p.name, err)
}

// Marshal encodes one of the runtime's own messages.
func Marshal[T any](v T) ([]byte, error) {
	p, err := For[T]()
	if err != nil {
		return nil, err
	}
	return p.Append(make([]byte, 0, min(p.root.most, 1024)), &v)
}

// Unmarshal reverses [Marshal], for a message that holds no references.
func Unmarshal[T any](b []byte) (T, error) {
	var v, zero T
	p, err := For[T]()
	if err == nil {
		err = p.Decode(b, &v, nil)
	}
	if err != nil {
		return zero, err
	}
	return v, nil
}

func rootName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		return rootName(t.Elem())
	}
	if t.Name() == "" {
		return "value"
	}
	return t.String()
}
