package codec

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

// Data written by a smaller type may decode into a value whose own encoding
// is this much larger.
const (
	growthFactor = 64
	growthBytes  = 1 << 20
)

var errGrowth = fmt.Errorf("the data would grow past the limit of %d times its size when decoded", growthFactor)

// A decoder allocates only what its input pays for. Every item starts with a
// byte of its own, so all counts together cannot exceed the input's length.
// And each allocation is charged the least that its type encodes to, which
// stops a run of empty maps from becoming as many huge structs, yet never
// refuses what the same type encoded.
type decoder struct {
	site   ident.Site
	depth  int
	claims int // items that headers may still announce
	credit int

	keepUnknown bool
	// unknown holds the unknown fields of the value just decoded, until its
	// container takes them.
	unknown *Unknown
}

func (d *decoder) whole(b []byte, n *node, p unsafe.Pointer) error {
	if len(b) > MaxBytes {
		return tooLarge(0)
	}
	d.claims, d.credit = len(b), min(growthBytes+growthFactor*len(b), maxGrownBytes)
	rest, err := d.value(b, n, p)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes follow the value", len(rest))
	}
	return err
}

func (d *decoder) value(b []byte, n *node, p unsafe.Pointer) (rest []byte, err error) {
	if len(b) == 0 {
		return nil, errTruncated
	}
	if b[0] == nilByte {
		return b[1:], nil // zero in any type, so that *T can become T
	}
	switch n.kind {
	case kindBool:
		*(*bool)(p), rest, err = msgp.ReadBoolBytes(b)
	case kindInt:
		return n.readInt(b, p)
	case kindUint:
		return n.readUint(b, p)
	case kindFloat:
		return n.readFloat(b, p)
	case kindComplex:
		return n.readComplex(b, p)
	case kindString, kindBytes, kindByteArray, kindMarshaler:
		return n.readBytes(b, p)
	case kindArray:
		return d.items(b, n, p)
	case kindStruct:
		return d.fields(b, n, p)
	case kindTuple:
		return d.tuple(b, n, p)
	case kindTime:
		*(*time.Time)(p), rest, err = readTime(b)
	case kindRef:
		return n.readRef(b, (*ident.Ref)(p), d.site)
	case kindShared:
		return d.value(b, n.elem, p)
	default:
		return d.indirect(b, n, p)
	}
	if err != nil {
		return nil, misread(n, b)
	}
	return rest, nil
}

// readBytes reads whatever is encoded as str or bin.
func (n *node) readBytes(b []byte, p unsafe.Pointer) ([]byte, error) {
	binary := msgp.NextType(b) == msgp.BinType
	var data, rest []byte
	var err error
	if binary {
		data, rest, err = msgp.ReadBytesZC(b)
	} else {
		data, rest, err = msgp.ReadStringZC(b)
	}
	switch {
	case err != nil:
		return nil, misread(n, b)
	case n.kind == kindString:
		*(*string)(p) = string(data)
	case n.kind == kindBytes:
		*(*[]byte)(p) = cloneBytes(data)
	case n.kind == kindByteArray && len(data) > n.length:
		return nil, fmt.Errorf("%d bytes do not fit in %v", len(data), n.typ)
	case n.kind == kindByteArray:
		copy(unsafe.Slice((*byte)(p), n.length), data)
	case binary && n.binary, !binary && n.text:
		err = n.unmarshal(p, data, binary)
	default:
		return nil, misread(n, b)
	}
	return rest, err
}

func (d *decoder) fields(b []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	count, rest, err := msgp.ReadMapHeaderBytes(b)
	if err != nil {
		return nil, misread(n, b)
	}
	var u *Unknown
	next := 0 // the field that follows if the writer had this very type
	for range count {
		i := next
		if i < len(n.fields) && hasPrefix(rest, n.fields[i].label) {
			rest = rest[len(n.fields[i].label):]
		} else if i, rest, u, err = d.otherField(rest, n, u); err != nil {
			return nil, err
		} else if i == dropped {
			continue
		}
		f := &n.fields[i]
		if rest, err = d.value(rest, f.node, unsafe.Add(p, f.offset)); err != nil {
			return nil, at(f.path, err)
		}
		u, next = d.adopt(u, i), i+1
	}
	d.unknown = u
	return rest, nil
}

// otherField reads a name that is out of order and returns its index. If n
// has no such field it passes the value too, adding it to u if need be.
func (d *decoder) otherField(b []byte, n *node, u *Unknown) (int, []byte, *Unknown, error) {
	name, value, err := msgp.ReadStringZC(b)
	if errors.Is(err, msgp.ErrShortBytes) {
		return 0, nil, nil, errTruncated
	} else if err != nil {
		return 0, nil, nil, fmt.Errorf("found %v where a field of %v should be named", msgp.NextType(b), n.typ)
	}
	i, known := n.byName[string(name)]
	if known && i != dropped {
		return i, value, u, nil
	}
	rest, err := skip(value)
	if err != nil {
		return 0, nil, nil, at("."+ident.Printable(string(name)), err)
	}
	// A nil needs no keeping: it decodes as its absence does.
	if d.keepUnknown && !known && value[0] != nilByte {
		u = u.withField(b[:len(b)-len(rest)])
	}
	return dropped, rest, u, nil
}

// adopt makes the unknown fields of the value just decoded part i of u.
func (d *decoder) adopt(u *Unknown, i int) *Unknown {
	if d.unknown == nil {
		return u
	}
	return u.withPart(i, d.take())
}

func (d *decoder) take() (u *Unknown) {
	u, d.unknown = d.unknown, nil
	return u
}

func (d *decoder) tuple(b []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	count, rest, err := msgp.ReadArrayHeaderBytes(b)
	if err != nil {
		return nil, misread(n, b)
	}
	var u *Unknown
	for i := uint32(0); i < count && err == nil; i++ {
		if i >= uint32(len(n.fields)) {
			rest, err = skip(rest)
			continue
		}
		f := &n.fields[i]
		rest, err = d.value(rest, f.node, unsafe.Add(p, f.offset))
		u, err = d.adopt(u, int(i)), at(f.path, err)
	}
	d.unknown = u
	return rest, err
}

// indirect decodes a pointer, slice or map, which is one level of depth.
func (d *decoder) indirect(b []byte, n *node, p unsafe.Pointer) (rest []byte, err error) {
	if d.depth == MaxDepth {
		return nil, errTooDeep
	}
	d.depth++
	switch n.kind {
	case kindPointer:
		rest, err = d.pointer(b, n, p)
	case kindSlice:
		rest, err = d.items(b, n, p)
	default:
		rest, err = d.entries(b, n, p)
	}
	d.depth--
	return rest, err
}

// reserve pays for count items that each encode to at least the given bytes.
func (d *decoder) reserve(count uint32, least int) error {
	if uint64(count) > uint64(d.claims) {
		return errTruncated
	}
	d.claims -= int(count)
	return d.charge(int(count), least)
}

func (d *decoder) charge(count, least int) error {
	if int64(count)*int64(least) > int64(d.credit) {
		return errGrowth
	}
	d.credit -= count * least
	return nil
}

func (d *decoder) pointer(b []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	if err := d.charge(1, n.elem.least); err != nil {
		return nil, err
	}
	target := reflect.New(n.elem.typ).UnsafePointer()
	*(*unsafe.Pointer)(p) = target
	const whole = len(nilBehind) + 1
	if len(b) < whole || !hasPrefix(b, nilBehind) {
		return d.value(b, n.elem, target)
	}
	var err error
	if pointers := b[whole-1]; pointers > 1 {
		_, err = d.value(append([]byte(nilBehind), pointers-1), n.elem, target)
	}
	return b[whole:], err
}

func (d *decoder) items(b []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	count, rest, err := msgp.ReadArrayHeaderBytes(b)
	switch {
	case err != nil:
		return nil, misread(n, b)
	case n.kind == kindSlice:
		if err := d.reserve(count, n.elem.least); err != nil {
			return nil, err
		}
		n.makeSlice(p, int(count))
	case uint64(count) > uint64(n.length):
		return nil, fmt.Errorf("%d items do not fit in %v", count, n.typ)
	}
	var u *Unknown
	first, _ := n.items(p)
	for i := range int(count) {
		if rest, err = d.value(rest, n.elem, n.item(first, i)); err != nil {
			return nil, atIndex(i, err)
		}
		u = d.adopt(u, i)
	}
	d.unknown = u
	return rest, nil
}

func (d *decoder) entries(b []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	count, rest, err := msgp.ReadMapHeaderBytes(b)
	if err != nil {
		return nil, misread(n, b)
	}
	if err := d.reserve(count, n.key.least+n.elem.least); err != nil {
		return nil, err
	}
	m := reflect.MakeMapWithSize(n.typ, int(count))
	*(*unsafe.Pointer)(p) = m.UnsafePointer()
	if count == 0 {
		return rest, nil
	}
	var u *Unknown
	entry := n.newEntry()
	for i := range int(count) {
		entry.key.SetZero()
		entry.value.SetZero()
		if rest, err = d.value(rest, n.key, entry.keyAt); err != nil {
			return nil, at("[key]", err)
		}
		inKey := d.take()
		if rest, err = d.value(rest, n.elem, entry.valueAt); err != nil {
			return nil, atKey(entry.key, err)
		}
		if m.SetMapIndex(entry.key, entry.value); m.Len() == i {
			return nil, errDuplicateKey
		}
		if inKey != nil || d.unknown != nil {
			key, err := encode(nil, n.key, entry.keyAt, nil, MaxBytes)
			if err != nil {
				return nil, at("[key]", err)
			}
			u = u.withEntry(key, unknownEntry{inKey, d.take()})
		}
	}
	d.unknown = u
	return rest, nil
}

// cutValue splits off the first value, however deep. Unlike msgp.Skip it takes no stack.
func cutValue(b []byte) (value, rest []byte, err error) {
	rest = b
	for open := uint64(1); open > 0 && err == nil; open-- {
		var count uint32
		switch msgp.NextType(rest) {
		case msgp.ArrayType:
			count, rest, err = msgp.ReadArrayHeaderBytes(rest)
			open += uint64(count)
		case msgp.MapType:
			count, rest, err = msgp.ReadMapHeaderBytes(rest)
			open += 2 * uint64(count)
		default:
			rest, err = msgp.Skip(rest)
		}
	}
	return b[:len(b)-len(rest)], rest, err
}

// skip passes one value.
func skip(b []byte) ([]byte, error) {
	_, rest, err := cutValue(b)
	if errors.Is(err, msgp.ErrShortBytes) {
		return nil, errTruncated
	}
	return rest, err
}
