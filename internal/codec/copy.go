package codec

import (
	"errors"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/ident"
)

// errOverEstimate stops a copy whose size has passed its limit.
var errOverEstimate = errors.New("over the estimate")

// A copier works in place: it replaces each pointer, slice and map with a
// shallow copy, and only then descends into that copy, so the original is
// never written to. Its size never falls short of the encoded size, and is
// charged before anything is allocated, which ends cycles and blow-ups.
type copier struct {
	site        ident.Site
	snapshot    bool
	size, limit int
	depth       int
}

func (c *copier) whole(n *node, p unsafe.Pointer) error {
	c.size += n.most
	return c.value(n, p)
}

// charge adds count items of the given size.
func (c *copier) charge(count, each int) error {
	total := int64(c.size) + min(int64(count), math.MaxInt32)*int64(each)
	if c.size = int(min(total, math.MaxInt32)); c.size > c.limit {
		return errOverEstimate
	}
	return nil
}

// value finishes the copy of an n whose fixed size has been charged.
func (c *copier) value(n *node, p unsafe.Pointer) error {
	c.size += n.stringBytes(p)
	for i := range n.steps {
		step := &n.steps[i]
		if err := c.step(step.node, unsafe.Add(p, step.offset)); err != nil {
			return at(step.path, err)
		}
	}
	return nil
}

func (c *copier) step(n *node, p unsafe.Pointer) (err error) {
	switch n.kind {
	case kindBytes:
		b := (*[]byte)(p)
		if err = c.charge(len(*b), 1); err == nil && *b != nil {
			*b = cloneBytes(*b)
		}
	case kindArray:
		return c.items(n, p)
	case kindMarshaler:
		return c.marshaled(n, p)
	case kindShared:
		return c.shared(n.elem, p)
	case kindTime:
		if !c.snapshot {
			*(*time.Time)(p) = carriedTime(*(*time.Time)(p))
		}
	case kindRef:
		ref := (*ident.Ref)(p)
		if c.size += len(ref.Key); !c.snapshot {
			return n.rebind(ref, c.site)
		}
	case kindSkipped:
		if !c.snapshot {
			n.view(p).SetZero()
		}
	default:
		return c.indirect(n, p)
	}
	return err
}

func (c *copier) marshaled(n *node, p unsafe.Pointer) error {
	// A zero shares nothing.
	if c.snapshot && n.view(p).IsZero() || n.travelsAsNil(p) {
		return nil
	}
	data, err := n.marshal(p)
	if err != nil {
		return err
	}
	if err := c.charge(len(data), 1); err != nil {
		return err
	}
	return n.unmarshal(p, data, n.binary)
}

// shared charges what can be told of an immutable n without following it.
func (c *copier) shared(n *node, p unsafe.Pointer) (err error) {
	c.size += n.stringBytes(p)
	for _, step := range n.steps {
		switch p := unsafe.Add(p, step.offset); step.kind {
		case kindBytes:
			err = c.charge(len(*(*[]byte)(p)), 1)
		case kindSlice:
			err = c.charge((*sliceHeader)(p).len, step.elem.least)
		default:
		}
	}
	return err
}

// indirect copies a pointer, slice or map, which is one level of depth.
func (c *copier) indirect(n *node, p unsafe.Pointer) (err error) {
	switch {
	case isNil(p):
		return nil
	case c.depth == MaxDepth:
		return errTooDeep
	}
	c.depth++
	switch n.kind {
	case kindPointer:
		err = c.pointer(n, (*unsafe.Pointer)(p))
	case kindSlice:
		err = c.slice(n, p)
	default:
		err = c.entries(n, p)
	}
	c.depth--
	return err
}

func (c *copier) pointer(n *node, p *unsafe.Pointer) error {
	if err := c.charge(1, n.elem.most); err != nil {
		return err
	}
	*p = n.elem.clone(*p).UnsafePointer()
	return c.value(n.elem, *p)
}

func (c *copier) slice(n *node, p unsafe.Pointer) error {
	old := *(*sliceHeader)(p)
	if err := c.charge(old.len, n.elem.most); err != nil {
		return err
	}
	n.makeSlice(p, old.len)
	reflect.Copy(n.view(p), n.view(unsafe.Pointer(&old)))
	return c.items(n, p)
}

func (c *copier) items(n *node, p unsafe.Pointer) error {
	first, count := n.items(p)
	switch {
	case n.elem.isFixed():
	case len(n.elem.steps) == 0:
		for i := range count {
			c.size += n.elem.stringBytes(n.item(first, i))
		}
	default:
		for i := range count {
			if err := c.value(n.elem, n.item(first, i)); err != nil {
				return atIndex(i, err)
			}
		}
	}
	return nil
}

func (c *copier) entries(n *node, p unsafe.Pointer) error {
	old := n.mapAt(p)
	if err := c.charge(old.Len(), n.key.most+n.elem.most); err != nil {
		return err
	}
	m := reflect.MakeMapWithSize(n.typ, old.Len())
	if old.Len() > 0 {
		seen := n.newKeySet()
		for it, entry := old.MapRange(), n.newEntry(); entry.next(it); {
			if seen != nil {
				key, err := encode(nil, n.key, entry.keyAt, nil, MaxBytes)
				if err != nil {
					return at("[key]", err)
				}
				if !seen.add(key) {
					return errDuplicateKey
				}
			}
			if err := c.value(n.key, entry.keyAt); err != nil {
				return at("[key]", err)
			}
			if err := c.value(n.elem, entry.valueAt); err != nil {
				return atKey(entry.key, err)
			}
			m.SetMapIndex(entry.key, entry.value)
		}
	}
	if m.Len() != old.Len() {
		return errDuplicateKey
	}
	*(*unsafe.Pointer)(p) = m.UnsafePointer()
	return nil
}
