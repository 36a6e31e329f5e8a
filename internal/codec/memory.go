package codec

import (
	"reflect"
	"unsafe"
)

// sliceHeader has the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// noItems is what an empty slice points at, to tell it from a nil one.
var noItems uint64

// escapes is never on; it only informs the compiler's escape analysis.
var escapes struct {
	on bool
	to unsafe.Pointer
}

// view returns the n at p as a settable value, without moving it to the heap.
//
// The result may point into a stack, so it must be used at once and never
// stored or handed to a user's code. The pointers held at p may be copied
// anywhere: the compiler is told that they escape.
func (n *node) view(p unsafe.Pointer) reflect.Value {
	if escapes.on {
		escapes.to = *(*unsafe.Pointer)(p)
	}
	return reflect.NewAt(n.typ, hide(p)).Elem()
}

// hide returns p, by a way that escape analysis cannot follow.
//
// A stack that moves takes pointers along but not integers, and it can move at any
// call. Inlined or instrumented, this could keep the integer across one.
//
//go:noinline
//go:norace
//go:nocheckptr
func hide(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// clone returns a pointer to a shallow copy, on the heap, of the n at p.
func (n *node) clone(p unsafe.Pointer) reflect.Value {
	v := reflect.New(n.typ)
	v.Elem().Set(n.view(p))
	return v
}

// makeSlice replaces the slice at p with one of count zero items, in one
// allocation where reflect.MakeSlice takes two.
func (n *node) makeSlice(p unsafe.Pointer, count int) {
	s := (*sliceHeader)(p)
	*s = sliceHeader{data: unsafe.Pointer(&noItems)}
	if count > 0 {
		n.view(p).Grow(count)
		s.len, s.cap = count, count
	}
}

// items returns the start and length of the array or slice at p.
func (n *node) items(p unsafe.Pointer) (first unsafe.Pointer, count int) {
	if n.kind == kindArray {
		return p, n.length
	}
	s := (*sliceHeader)(p)
	return s.data, s.len
}

// item returns the address of item i of the array or slice that starts at first.
func (n *node) item(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*n.elem.size)
}

// isNil reports whether the pointer, slice or map at p is nil.
func isNil(p unsafe.Pointer) bool { return *(*unsafe.Pointer)(p) == nil }

// An entry holds one key and value of a map where they can be addressed.
type entry struct {
	key, value     reflect.Value
	keyAt, valueAt unsafe.Pointer
}

func (n *node) newEntry() entry {
	key, value := reflect.New(n.key.typ), reflect.New(n.elem.typ)
	return entry{key.Elem(), value.Elem(), key.UnsafePointer(), value.UnsafePointer()}
}

// next loads the iterator's next entry, if there is one.
func (e *entry) next(it *reflect.MapIter) bool {
	if !it.Next() {
		return false
	}
	e.key.SetIterKey(it)
	e.value.SetIterValue(it)
	return true
}

// mapAt returns the map at p. Unlike a view, it does not refer to p.
func (n *node) mapAt(p unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(n.view(p).Interface())
}

// cloneBytes returns a copy of b that is never nil and has no spare capacity.
func cloneBytes(b []byte) []byte {
	clone := make([]byte, len(b))
	copy(clone, b)
	return clone
}
