package codec

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

const (
	nilByte = 0xc0
	// nilBehind and a count stand for that many pointers that end in a nil.
	nilBehind = "\xd4\x01"
)

type encoder struct {
	limit  int // on the length of the buffer
	depth  int
	sorted bool // order maps, so that equal values encode alike
}

// encode appends the n at p and the unknown fields that have followed it.
func encode(b []byte, n *node, p unsafe.Pointer, u *Unknown, limit int) ([]byte, error) {
	e := encoder{limit: len(b) + limit}
	out, err := e.value(b, n, p, u)
	if err == nil && len(out) > e.limit {
		err = tooLarge(0)
	}
	if err != nil {
		return b, err
	}
	return out, nil
}

func (e *encoder) value(b []byte, n *node, p unsafe.Pointer, u *Unknown) ([]byte, error) {
	switch n.kind {
	case kindBool:
		return msgp.AppendBool(b, *(*bool)(p)), nil
	case kindInt:
		return msgp.AppendInt64(b, loadInt(p, n.size)), nil
	case kindUint:
		return msgp.AppendUint64(b, loadUint(p, n.size)), nil
	case kindFloat:
		if n.size == 4 {
			return msgp.AppendFloat32(b, *(*float32)(p)), nil
		}
		return msgp.AppendFloat64(b, *(*float64)(p)), nil
	case kindComplex:
		if n.size == 8 {
			return msgp.AppendComplex64(b, *(*complex64)(p)), nil
		}
		return msgp.AppendComplex128(b, *(*complex128)(p)), nil
	case kindString:
		s := *(*string)(p)
		if len(s) > e.limit-len(b) {
			return nil, tooLarge(e.depth)
		}
		return msgp.AppendString(b, s), nil
	case kindBytes:
		if isNil(p) {
			return msgp.AppendNil(b), nil
		}
		return e.bytes(b, *(*[]byte)(p), true)
	case kindByteArray:
		return e.bytes(b, unsafe.Slice((*byte)(p), n.length), true)
	case kindArray:
		return e.items(b, n, p, u)
	case kindStruct, kindTuple:
		return e.fields(b, n, p, u)
	case kindTime:
		return appendTime(b, *(*time.Time)(p)), nil
	case kindMarshaler:
		if n.travelsAsNil(p) {
			return msgp.AppendNil(b), nil
		}
		data, err := n.marshal(p)
		if err != nil {
			return nil, err
		}
		return e.bytes(b, data, n.binary)
	case kindRef:
		return n.appendRef(b, (*ident.Ref)(p))
	case kindShared:
		return e.value(b, n.elem, p, u)
	default:
		return e.indirect(b, n, p, u)
	}
}

func (e *encoder) bytes(b, data []byte, binary bool) ([]byte, error) {
	switch {
	case len(data) > e.limit-len(b):
		return nil, tooLarge(e.depth)
	case binary:
		return msgp.AppendBytes(b, data), nil
	}
	return msgp.AppendStringFromBytes(b, data), nil
}

func (e *encoder) fields(b []byte, n *node, p unsafe.Pointer, u *Unknown) (_ []byte, err error) {
	if n.kind == kindTuple {
		b = msgp.AppendArrayHeader(b, uint32(len(n.fields)))
	} else {
		b = msgp.AppendMapHeader(b, uint32(len(n.fields)+u.count()))
	}
	for i := range n.fields {
		f := &n.fields[i]
		if b, err = e.value(append(b, f.label...), f.node, unsafe.Add(p, f.offset), u.part(i)); err != nil {
			return nil, at(f.path, err)
		}
	}
	if u != nil {
		b = append(b, u.encoded...)
	}
	return b, nil
}

// indirect encodes a pointer, slice or map, which is one level of depth.
func (e *encoder) indirect(b []byte, n *node, p unsafe.Pointer, u *Unknown) (_ []byte, err error) {
	switch {
	case isNil(p):
		return msgp.AppendNil(b), nil
	case e.depth == MaxDepth:
		return nil, errTooDeep
	case len(b) > e.limit:
		return nil, tooLarge(e.depth)
	}
	e.depth++
	switch n.kind {
	case kindPointer:
		b, err = e.pointer(b, n, p, u)
	case kindSlice:
		b, err = e.items(b, n, p, u)
	default:
		b, err = e.entries(b, n, p, u)
	}
	e.depth--
	return b, err
}

func (e *encoder) pointer(b []byte, n *node, p unsafe.Pointer, u *Unknown) ([]byte, error) {
	start := len(b)
	b, err := e.value(b, n.elem, *(*unsafe.Pointer)(p), u)
	switch {
	case err != nil:
		return nil, err
	case b[start] == nilByte:
		return append(append(b[:start], nilBehind...), 1), nil
	case hasPrefix(b[start:], nilBehind):
		if b[len(b)-1] == math.MaxUint8 {
			return nil, errLongPointerChain
		}
		b[len(b)-1]++
	}
	return b, nil
}

func (e *encoder) items(b []byte, n *node, p unsafe.Pointer, u *Unknown) (_ []byte, err error) {
	first, count := n.items(p)
	if count > e.limit-len(b) {
		return nil, tooLarge(e.depth)
	}
	b = msgp.AppendArrayHeader(b, uint32(count))
	for i := range count {
		if b, err = e.value(b, n.elem, n.item(first, i), u.part(i)); err != nil {
			return nil, atIndex(i, err)
		}
		if len(b) > e.limit {
			return nil, tooLarge(e.depth)
		}
	}
	return b, nil
}

func (e *encoder) entries(b []byte, n *node, p unsafe.Pointer, u *Unknown) (_ []byte, err error) {
	m := n.mapAt(p)
	b = msgp.AppendMapHeader(b, uint32(m.Len()))
	if m.Len() == 0 {
		return b, nil
	}
	var starts []int
	seen := n.newKeySet()
	for it, entry := m.MapRange(), n.newEntry(); entry.next(it); {
		start := len(b)
		if b, err = e.value(b, n.key, entry.keyAt, nil); err != nil {
			return nil, at("[key]", err)
		}
		if seen != nil && !seen.add(b[start:]) {
			return nil, errDuplicateKey
		}
		unknown := u.entry(b[start:])
		if unknown.key != nil {
			b, err = e.value(b[:start], n.key, entry.keyAt, unknown.key)
		}
		if err == nil {
			b, err = e.value(b, n.elem, entry.valueAt, unknown.value)
		}
		if err != nil {
			return nil, atKey(entry.key, err)
		}
		if len(b) > e.limit {
			return nil, tooLarge(e.depth)
		}
		if e.sorted {
			starts = append(starts, start)
		}
	}
	sortEntries(b, starts)
	return b, nil
}

// A keySet holds the encoded keys of a map.
type keySet map[string]bool

// newKeySet returns nil unless the keys of map n lose something on the way,
// as times do, so that two of them may become one.
func (n *node) newKeySet() keySet {
	if len(n.key.steps) == 0 {
		return nil
	}
	return keySet{}
}

// add reports whether key is new.
func (s keySet) add(key []byte) bool {
	before := len(s)
	s[string(key)] = true
	return len(s) > before
}

// sortEntries orders the runs of b that begin at starts.
func sortEntries(b []byte, starts []int) {
	if len(starts) < 2 {
		return
	}
	runs := make([][]byte, len(starts))
	for i, end := len(starts)-1, len(b); i >= 0; i, end = i-1, starts[i] {
		runs[i] = bytes.Clone(b[starts[i]:end])
	}
	slices.SortFunc(runs, bytes.Compare)
	copy(b[starts[0]:], slices.Concat(runs...))
}

var errLongPointerChain = errors.New("more than 255 pointers in a row lead to a nil")

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}
