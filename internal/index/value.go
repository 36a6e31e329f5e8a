package index

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary/internal/ident"
)

// ValueBytesMax bounds a string in an index.
const ValueBytesMax = 64 << 10

// A Kind is a sort of value that has a natural order.
type Kind reflect.Kind

const timeKind = Kind(reflect.Struct)

var timeType = reflect.TypeFor[time.Time]()

// KindOf returns the kind of t's values, if they can be indexed.
func KindOf(t reflect.Type) (Kind, error) {
	k := Kind(t.Kind())
	if k.signed() || k.unsigned() || k.float() || k.is(reflect.String) || k.is(reflect.Bool) || k == timeKind && t.ConvertibleTo(timeType) {
		return k, nil
	}
	return 0, fmt.Errorf("its values are of type %v, which is not a string, an integer, a float, a bool or a time", t)
}

func (k Kind) is(kind reflect.Kind) bool { return k == Kind(kind) }
func (k Kind) signed() bool              { return k >= Kind(reflect.Int) && k <= Kind(reflect.Int64) }
func (k Kind) unsigned() bool            { return k >= Kind(reflect.Uint) && k <= Kind(reflect.Uintptr) }
func (k Kind) float() bool               { return k.is(reflect.Float32) || k.is(reflect.Float64) }

// String is part of an index's identity, and so of the stored format.
func (k Kind) String() string {
	if k == timeKind {
		return "time"
	}
	return reflect.Kind(k).String()
}

const (
	signBit     = 1 << 63
	escapedNUL  = "\x00\xff"
	endOfString = "\x00\x01"
)

// Encode returns prefix followed by the code of v. Codes sort as bytes the way
// their values do, and none starts another.
func (k Kind) Encode(prefix string, v reflect.Value) string {
	code := make([]byte, 0, 12)
	switch {
	case k.is(reflect.String):
		return prefix + strings.ReplaceAll(v.String(), "\x00", escapedNUL) + endOfString
	case k.signed():
		code = binary.BigEndian.AppendUint64(code, uint64(v.Int())^signBit)
	case k.unsigned():
		code = binary.BigEndian.AppendUint64(code, v.Uint())
	case k.float():
		code = binary.BigEndian.AppendUint64(code, orderFloat(v.Float()))
	case k == timeKind:
		t, _ := reflect.TypeAssert[time.Time](v.Convert(timeType))
		code = binary.BigEndian.AppendUint64(code, uint64(t.Unix())^signBit)
		code = binary.BigEndian.AppendUint32(code, uint32(t.Nanosecond()))
	case v.Bool():
		code = append(code, 1)
	default:
		code = append(code, 0)
	}
	return prefix + string(code)
}

// orderFloat follows cmp.Compare: all NaNs are equal and come first, and -0 is 0.
func orderFloat(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 0
	case f < 0:
		return ^math.Float64bits(f)
	default:
		return math.Float64bits(f) | signBit
	}
}

func decodeString(code string) string {
	return strings.ReplaceAll(strings.TrimSuffix(code, endOfString), escapedNUL, "\x00")
}

func (k Kind) check(code string) error {
	if len(code) <= ValueBytesMax {
		return nil
	}
	if n := len(decodeString(code)); n > ValueBytesMax {
		return fmt.Errorf("the value %s has %d bytes; the limit is %d", k.format(code), n, ValueBytesMax)
	}
	return nil
}

// format returns the value that a code stands for, for a message.
func (k Kind) format(code string) string {
	switch {
	case k.is(reflect.String) && code == endOfString:
		return `""`
	case k.is(reflect.String):
		return ident.Printable(decodeString(code))
	case k.is(reflect.Bool):
		return strconv.FormatBool(code[0] == 1)
	}
	n := binary.BigEndian.Uint64([]byte(code))
	switch {
	case k.signed():
		return strconv.FormatInt(int64(n^signBit), 10)
	case k.unsigned():
		return strconv.FormatUint(n, 10)
	case k == timeKind:
		return time.Unix(int64(n^signBit), int64(binary.BigEndian.Uint32([]byte(code[8:])))).UTC().Format(time.RFC3339Nano)
	case n&signBit == 0:
		return fmt.Sprint(math.Float64frombits(^n))
	default:
		return fmt.Sprint(math.Float64frombits(n ^ signBit))
	}
}
