package codec

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

func loadInt(p unsafe.Pointer, size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(p)
	case 4:
		return int64(*(*int32)(p))
	case 2:
		return int64(*(*int16)(p))
	default:
		return int64(*(*int8)(p))
	}
}

func loadUint(p unsafe.Pointer, size uintptr) uint64 {
	return uint64(loadInt(p, size)) & (math.MaxUint64 >> (64 - 8*size))
}

// storeInt stores the low bytes of i, signed or not.
func storeInt(p unsafe.Pointer, size uintptr, i int64) {
	switch size {
	case 8:
		*(*int64)(p) = i
	case 4:
		*(*int32)(p) = int32(i)
	case 2:
		*(*int16)(p) = int16(i)
	default:
		*(*int8)(p) = int8(i)
	}
}

func (n *node) readInt(b []byte, p unsafe.Pointer) ([]byte, error) {
	i, rest, err := msgp.ReadInt64Bytes(b)
	if storeInt(p, n.size, i); err != nil || loadInt(p, n.size) != i {
		return nil, n.misfit(b)
	}
	return rest, nil
}

func (n *node) readUint(b []byte, p unsafe.Pointer) ([]byte, error) {
	u, rest, err := msgp.ReadUint64Bytes(b)
	if storeInt(p, n.size, int64(u)); err != nil || loadUint(p, n.size) != u {
		return nil, n.misfit(b)
	}
	return rest, nil
}

// readFloat accepts any number that the type holds exactly.
func (n *node) readFloat(b []byte, p unsafe.Pointer) ([]byte, error) {
	if n.size == 4 && msgp.NextType(b) == msgp.Float32Type {
		// Read without conversion, which may change the bits of a NaN.
		f, rest, err := msgp.ReadFloat32Bytes(b)
		if err != nil {
			return nil, errTruncated
		}
		*(*float32)(p) = f
		return rest, nil
	}
	f, rest, err := msgp.ReadFloat64Bytes(b)
	if err != nil {
		var i int64
		i, rest, err = msgp.ReadInt64Bytes(b)
		if f = float64(i); err != nil || f >= 1<<63 || int64(f) != i {
			return nil, n.misfit(b)
		}
	}
	switch {
	case n.size == 8:
		*(*float64)(p) = f
	case fitsFloat32(f):
		*(*float32)(p) = float32(f)
	default:
		return nil, n.misfit(b)
	}
	return rest, nil
}

func fitsFloat32(f float64) bool { return float64(float32(f)) == f || math.IsNaN(f) }

func (n *node) readComplex(b []byte, p unsafe.Pointer) ([]byte, error) {
	if c, rest, err := msgp.ReadComplex64Bytes(b); err == nil {
		if n.size == 8 {
			*(*complex64)(p) = c
		} else {
			*(*complex128)(p) = complex128(c)
		}
		return rest, nil
	}
	c, rest, err := msgp.ReadComplex128Bytes(b)
	switch {
	case err != nil:
		return nil, misread(n, b)
	case n.size == 16:
		*(*complex128)(p) = c
	case fitsFloat32(real(c)) && fitsFloat32(imag(c)):
		*(*complex64)(p) = complex64(c)
	default:
		return nil, n.outOfRange(c)
	}
	return rest, nil
}

// misfit explains why the item that starts b is no number of type n.
func (n *node) misfit(b []byte) error {
	if u, _, err := msgp.ReadUint64Bytes(b); err == nil {
		return n.outOfRange(u)
	}
	if i, _, err := msgp.ReadInt64Bytes(b); err == nil {
		return n.outOfRange(i)
	}
	if f, _, err := msgp.ReadFloat64Bytes(b); err == nil && n.kind == kindFloat {
		return n.outOfRange(f)
	}
	return misread(n, b)
}

func (n *node) outOfRange(number any) error {
	return fmt.Errorf("%v does not fit in %v", number, n.typ)
}
