package codec

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// jsonDepthMax keeps JSON within what common parsers accept, even where a map
// takes three levels of it.
const jsonDepthMax = 64

// The tags of the objects that stand for what JSON lacks.
const (
	bytesTag   = `"$bytes"`
	stringTag  = `"$string"`
	mapTag     = `"$map"`
	complexTag = `"$complex"`
	rawTag     = `"$msgpack"`
)

// The first bytes of MessagePack's extensions, which msgp.NextType does not tell apart.
const (
	ext8     = 0xc7
	fixext1  = 0xd4
	fixext4  = 0xd6
	fixext8  = 0xd7
	fixext16 = 0xd8
)

var errCut = errors.New("it ends in the middle of a value")

// JSON shows an encoded value without its Go type, and loses nothing that was in
// it. docs/cli.md has the forms.
func JSON(encoded []byte) ([]byte, error) {
	w := jsonWriter{in: encoded, out: make([]byte, 0, 2*len(encoded))}
	err := w.value(0)
	if err == nil && len(w.in) > 0 {
		err = fmt.Errorf("%d bytes follow its end", len(w.in))
	}
	if err != nil {
		return nil, fmt.Errorf("the payload is not one MessagePack value: %w", err)
	}
	return w.out, nil
}

type jsonWriter struct{ in, out []byte }

// next reads one thing from w's input, and passes it to show.
func next[T any](w *jsonWriter, read func([]byte) (T, []byte, error), show func(T)) error {
	v, rest, err := read(w.in)
	if err == nil {
		w.in = rest
		show(v)
	}
	return err
}

func (w *jsonWriter) write(s string) { w.out = append(w.out, s...) }

func (w *jsonWriter) value(depth int) error {
	if len(w.in) == 0 {
		return errCut
	}
	if t, rest, ok := storedTime(w.in); ok {
		w.in = rest
		w.time(t)
		return nil
	}
	switch kind := msgp.NextType(w.in); {
	case kind == msgp.NilType:
		w.in = w.in[1:]
		w.write("null")
		return nil
	case kind == msgp.BoolType:
		return next(w, msgp.ReadBoolBytes, func(b bool) { w.out = strconv.AppendBool(w.out, b) })
	case kind == msgp.IntType:
		return next(w, msgp.ReadInt64Bytes, func(n int64) { w.out = strconv.AppendInt(w.out, n, 10) })
	case kind == msgp.UintType:
		return next(w, msgp.ReadUint64Bytes, func(n uint64) { w.out = strconv.AppendUint(w.out, n, 10) })
	case kind == msgp.Float32Type:
		return next(w, msgp.ReadFloat32Bytes, func(f float32) { w.float(float64(f), 32) })
	case kind == msgp.Float64Type:
		return next(w, msgp.ReadFloat64Bytes, func(f float64) { w.float(f, 64) })
	case bytes.HasPrefix(w.in, []byte{fixext8, msgp.Complex64Extension}):
		return next(w, msgp.ReadComplex64Bytes, func(c complex64) { w.complex(complex128(c), 32) })
	case bytes.HasPrefix(w.in, []byte{fixext16, msgp.Complex128Extension}):
		return next(w, msgp.ReadComplex128Bytes, func(c complex128) { w.complex(c, 64) })
	case kind == msgp.StrType:
		return next(w, msgp.ReadStringZC, w.string)
	case kind == msgp.BinType:
		return next(w, msgp.ReadBytesZC, func(b []byte) { w.base64(bytesTag, b) })
	case kind == msgp.ArrayType && depth < jsonDepthMax:
		return w.array(depth + 1)
	case kind == msgp.MapType && depth < jsonDepthMax:
		return w.object(depth + 1)
	case len(w.in) >= 3 && w.in[0] == fixext1 && w.in[1] == 1: // a pointer to a nil
		w.in = w.in[3:]
		w.write("null")
		return nil
	}
	return next(w, cutValue, func(b []byte) { w.base64(rawTag, b) })
}

// storedTime reads a time. No Go value but a time is an array of a timestamp and a number.
func storedTime(b []byte) (t time.Time, rest []byte, ok bool) {
	const arrayOfTwo, timestamp = 0x92, 0xff
	stamp := bytes.TrimPrefix(b, []byte{arrayOfTwo})
	if !bytes.HasPrefix(stamp, []byte{fixext4, timestamp}) && !bytes.HasPrefix(stamp, []byte{fixext8, timestamp}) &&
		!bytes.HasPrefix(stamp, []byte{ext8, 12, timestamp}) {
		return t, nil, false
	}
	t, rest, err := readTime(b)
	return t, rest, err == nil
}

func (w *jsonWriter) time(t time.Time) {
	layout := time.RFC3339Nano
	if _, offset := t.Zone(); offset%60 != 0 {
		layout += ":00"
	}
	w.out = append(t.AppendFormat(append(w.out, '"'), layout), '"')
}

func (w *jsonWriter) float(f float64, bits int) {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		w.write(`"NaN"`)
	case math.IsInf(f, 1):
		w.write(`"Infinity"`)
	case math.IsInf(f, -1):
		w.write(`"-Infinity"`)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		w.out = strconv.AppendFloat(w.out, f, 'e', -1, bits)
	default:
		w.out = strconv.AppendFloat(w.out, f, 'f', -1, bits)
	}
}

func (w *jsonWriter) complex(c complex128, bits int) {
	w.write("{" + complexTag + ":[")
	w.float(real(c), bits)
	w.write(",")
	w.float(imag(c), bits)
	w.write("]}")
}

func (w *jsonWriter) base64(tag string, b []byte) {
	w.write("{" + tag + `:"`)
	w.out = base64.StdEncoding.AppendEncode(w.out, b)
	w.write(`"}`)
}

func (w *jsonWriter) string(s []byte) {
	if !utf8.Valid(s) {
		w.write("{" + stringTag + ":")
		w.string(strconv.AppendQuote(nil, string(s)))
		w.write("}")
		return
	}
	const hex = "0123456789abcdef"
	w.write(`"`)
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			w.out = append(w.out, '\\', c)
		case c == '\n':
			w.write(`\n`)
		case c < ' ':
			w.out = append(w.out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			w.out = append(w.out, c)
		}
	}
	w.write(`"`)
}

func (w *jsonWriter) array(depth int) error {
	count, rest, err := msgp.ReadArrayHeaderBytes(w.in)
	if err != nil {
		return err
	}
	w.in = rest
	w.write("[")
	for i := range count {
		if i > 0 {
			w.write(",")
		}
		if err := w.value(depth); err != nil {
			return err
		}
	}
	w.write("]")
	return nil
}

// object writes a map as if its keys were strings, and mends that if they were not.
func (w *jsonWriter) object(depth int) error {
	count, rest, err := msgp.ReadMapHeaderBytes(w.in)
	if err != nil {
		return err
	}
	w.in = rest
	start, named := len(w.out), true
	ends := make([]int, 0, 16) // of each key and each value, from start
	w.write("{")
	for i := range count {
		if i > 0 {
			w.write(",")
		}
		from := len(w.out)
		if err := w.value(depth); err != nil {
			return err
		}
		key := w.out[from:]
		named = named && key[0] == '"' && (count > 1 || !isTag(string(key)))
		ends = append(ends, len(w.out)-start)
		w.write(":")
		if err := w.value(depth); err != nil {
			return err
		}
		ends = append(ends, len(w.out)-start)
	}
	w.write("}")
	if !named {
		w.mend(start, ends)
	}
	return nil
}

func isTag(key string) bool {
	return key == bytesTag || key == stringTag || key == mapTag || key == complexTag || key == rawTag
}

// mend quotes the keys of a map if they are all numbers or bools, and otherwise
// makes it a list of pairs.
func (w *jsonWriter) mend(start int, ends []int) {
	text := slices.Clone(w.out[start:])
	part := func(i int) []byte {
		if i == 0 {
			return text[1:ends[0]]
		}
		return text[ends[i-1]+1 : ends[i]]
	}
	opening, before, between, after, closing := "{", `"`, `":`, "", "}"
	for i := 0; i < len(ends); i += 2 {
		if c := part(i)[0]; c == '"' || c == '[' || c == '{' || c == 'n' {
			opening, before, between, after, closing = "{"+mapTag+":[", "[", ",", "]", "]}"
		}
	}
	w.out = append(w.out[:start], opening...)
	for i := 0; i < len(ends); i += 2 {
		if i > 0 {
			w.write(",")
		}
		w.out = append(append(w.out, before...), part(i)...)
		w.out = append(append(w.out, between...), part(i+1)...)
		w.write(after)
	}
	w.write(closing)
}
