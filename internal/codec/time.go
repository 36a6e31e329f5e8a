package codec

import (
	"reflect"
	"time"

	"github.com/tinylib/msgp/msgp"
)

var timeType = reflect.TypeFor[time.Time]()

func appendTime(b []byte, t time.Time) []byte {
	if t.Location() == time.UTC {
		return msgp.AppendTimeExt(b, t)
	}
	_, offset := t.Zone()
	return msgp.AppendInt(msgp.AppendTimeExt(msgp.AppendArrayHeader(b, 2), t), offset)
}

func readTime(b []byte) (time.Time, []byte, error) {
	const arrayOfTwo = 0x92
	if b[0] != arrayOfTwo {
		return msgp.ReadTimeUTCBytes(b)
	}
	t, b, err := msgp.ReadTimeBytes(b[1:])
	if err != nil {
		return t, b, err
	}
	offset, b, err := msgp.ReadIntBytes(b)
	return atOffset(t, offset), b, err
}

// carriedTime returns t as readTime would.
func carriedTime(t time.Time) time.Time {
	if t.Location() == time.UTC {
		return t.UTC()
	}
	_, offset := t.Zone()
	return atOffset(t, offset)
}

// atOffset returns t without its monotonic reading, in the local zone if that
// has the offset at t, else in a nameless one.
func atOffset(t time.Time, offset int) time.Time {
	t = t.Local()
	if _, local := t.Zone(); local == offset {
		return t
	}
	return t.In(time.FixedZone("", offset))
}
