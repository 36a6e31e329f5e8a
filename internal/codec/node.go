package codec

import (
	"reflect"
	"unsafe"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindComplex
	kindString
	kindBytes
	kindByteArray
	kindArray
	kindSlice
	kindMap
	kindPointer
	kindStruct
	kindTuple
	kindTime
	kindMarshaler
	kindRef
	kindShared
	kindSkipped
)

// A node is the plan for one type. The encoder, decoder and copier switch on
// its kind instead of calling through it, since an indirect call would move
// every value that they are given to the heap.
type node struct {
	kind kind
	size uintptr
	typ  reflect.Type

	elem, key *node
	length    int // of an array

	fields  []field
	skipped []field
	byName  map[string]int // an index into fields, or dropped

	binary, text bool // the marshalers that the type has

	grainType string
	keyKind   ident.KeyKind

	// least and most bound the encoded size, leaving out the contents of
	// strings and whatever else has no fixed length.
	least, most int
	// A copy adds up the strings at these offsets and visits the steps;
	// assignment has done the rest. A leaf that needs work is its own step.
	strings []uintptr
	steps   []field
}

// dropped stands in byName for a field that was removed on purpose.
const dropped = -1

type field struct {
	*node
	offset uintptr
	label  string // its encoded name
	path   string // its step in an error's path
}

// headerBytes is the most that the header of a string or collection takes.
const headerBytes = msgp.ArrayHeaderSize

// measure fills in the sizes and steps of n. It follows only what a value
// holds inline, which cannot be recursive.
func (n *node) measure() {
	if n.least > 0 {
		return
	}
	n.least, n.most = 1, headerBytes
	self := []field{{node: n}}
	switch n.kind {
	case kindBool, kindInt, kindUint, kindFloat:
		n.most = 1 + int(n.size)
	case kindComplex:
		n.most = 2 + int(n.size)
	case kindString:
		n.strings = []uintptr{0}
	case kindByteArray:
		n.least += n.length
		n.most += n.length
	case kindArray:
		n.elem.measure()
		n.least += n.length * n.elem.least
		n.most += n.length * n.elem.most
		if !n.elem.isFixed() {
			n.steps = self
		}
	case kindStruct, kindTuple:
		n.measureFields()
	case kindShared:
		n.elem.measure()
		n.least, n.most, n.steps = n.elem.least, n.elem.most, self
		if n.reaches(func(n *node) bool { return n.kind == kindRef }, map[*node]bool{}) {
			n.strings, n.steps = n.elem.strings, n.elem.steps
		}
	case kindTime:
		n.most, n.steps = 1+msgp.TimeSize+msgp.IntSize, self
	case kindRef:
		n.most, n.steps = 1+2*headerBytes+len(n.grainType), self
	default:
		n.steps = self
	}
}

func (n *node) measureFields() {
	for _, f := range n.fields {
		f.measure()
		n.least += len(f.label) + f.least
		n.most += len(f.label) + f.most
		for _, offset := range f.strings {
			n.strings = append(n.strings, f.offset+offset)
		}
		for _, step := range f.steps {
			n.steps = append(n.steps, field{node: step.node, offset: f.offset + step.offset, path: f.path + step.path})
		}
	}
	n.steps = append(n.steps, n.skipped...)
}

// isFixed reports whether assignment copies an n and most bounds its size.
func (n *node) isFixed() bool { return len(n.steps) == 0 && len(n.strings) == 0 }

func (n *node) stringBytes(p unsafe.Pointer) (sum int) {
	for _, offset := range n.strings {
		sum += len(*(*string)(unsafe.Add(p, offset)))
	}
	return sum
}

// reaches reports whether n, or a node that it leads to, is a match.
func (n *node) reaches(match func(*node) bool, seen map[*node]bool) bool {
	if n == nil || seen[n] {
		return false
	}
	seen[n] = true
	for _, f := range n.fields {
		if f.reaches(match, seen) {
			return true
		}
	}
	return match(n) || n.key.reaches(match, seen) || n.elem.reaches(match, seen)
}

// mayNotDecode reports whether the decoder can refuse what the encoder made of
// an n. Unmarshalers reject what they like, or make two map keys one; only the
// decoder checks a reference's key in full; and a run of pointers costs more
// credit than its bytes earn.
func (n *node) mayNotDecode() bool {
	return n.kind == kindMarshaler || n.kind == kindRef || n.kind == kindPointer && n.elem.kind == kindPointer
}
