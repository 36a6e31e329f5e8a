package jsonmap

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/granary/granary/internal/ident"
)

// Results writes a method's results: null for none, the value of one, and an
// object by name for several.
type Results struct{ root *node }

// ResultsOf plans for t, the generated struct of a method's results.
func ResultsOf(t reflect.Type) (Results, error) {
	root, err := newBuilder(false).tuple(t)
	return Results{root}, err
}

// None reports whether the method returns only an error.
func (r Results) None() bool { return len(r.root.fields) == 0 }

// A writer appends punctuation itself, since the plan already proves it right.
type writer struct {
	out   []byte
	depth int
}

// Append appends the JSON of the struct that from points to. Its error is an [*Error].
func (r Results) Append(b []byte, from any) ([]byte, error) {
	if r.None() {
		return append(b, "null"...), nil
	}
	n, v := r.root, reflect.ValueOf(from).Elem()
	if len(n.fields) == 1 {
		n, v = n.fields[0].node, v.Field(0)
	}
	w := writer{out: b}
	if err := w.value(n, v); err != nil {
		return b, err
	}
	return w.out, nil
}

// within puts the place of e inside a member or an item.
func (e *Error) within(token string) *Error {
	if len(e.Field) > 1000 { // keep the outer end, and the work linear
		e.Field = e.Field[:500] + "…"
	}
	e.Field = string(jsontext.Pointer("").AppendToken(token)) + e.Field
	return e
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// maxResultDepth ends a cycle, which an Immutable can bring this far.
const maxResultDepth = 10_000

func (w *writer) value(n *node, v reflect.Value) (err *Error) {
	if n.kind < kindImmutable {
		return w.leaf(n, v)
	}
	if w.depth++; w.depth > maxResultDepth {
		return &Error{Problem: fmt.Sprintf("it is nested deeper than the limit of %d", maxResultDepth)}
	}
	switch n.kind {
	case kindImmutable:
		err = w.value(n.elem, v.Field(1))
	case kindPointer:
		if v.IsNil() {
			w.out = append(w.out, "null"...)
		} else {
			err = w.value(n.elem, v.Elem())
		}
	case kindList:
		err = w.list(n, v)
	case kindStruct:
		err = w.object(n, v)
	default:
		err = w.entries(n, v)
	}
	w.depth--
	return err
}

func (w *writer) leaf(n *node, v reflect.Value) *Error {
	switch n.kind {
	case kindBool, kindInt, kindUint, kindFloat:
		return w.literal(n, v)
	case kindString:
		return w.text(v.String())
	case kindComplex:
		return w.text(strconv.FormatComplex(v.Complex(), 'g', -1, n.typ.Bits()))
	case kindDuration:
		return w.text(time.Duration(v.Int()).String())
	case kindURL:
		return w.text((*url.URL)(v.Addr().UnsafePointer()).String())
	case kindTime:
		out, err := (*time.Time)(v.Addr().UnsafePointer()).AppendText(append(w.out, '"'))
		if err != nil {
			return &Error{Problem: "the time has no RFC 3339 form", Cause: err}
		}
		w.out = out
		w.out = append(w.out, '"')
		return nil
	case kindRef:
		if ref := (*ident.Ref)(v.Addr().UnsafePointer()); ref.Site != nil {
			return w.text(ident.QuoteKey(ref.Key))
		}
		w.out = append(w.out, "null"...)
		return nil
	default:
		return w.marshal(n, v)
	}
}

func (w *writer) literal(n *node, v reflect.Value) *Error {
	if n.quoted {
		w.out = append(w.out, '"')
	}
	switch n.kind {
	case kindBool:
		w.out = strconv.AppendBool(w.out, v.Bool())
	case kindInt:
		w.out = strconv.AppendInt(w.out, v.Int(), 10)
	case kindUint:
		w.out = strconv.AppendUint(w.out, v.Uint(), 10)
	default:
		if !finite(v.Float()) {
			return &Error{Problem: fmt.Sprintf("JSON has no number for %v", v.Float())}
		}
		w.out = jsontext.AppendFloat(w.out, v.Float(), n.typ.Bits())
	}
	if n.quoted {
		w.out = append(w.out, '"')
	}
	return nil
}

func (w *writer) text(s string) *Error {
	var err error
	if w.out, err = jsontext.AppendQuote(w.out, s); err != nil {
		return &Error{Problem: "the string is not valid UTF-8"}
	}
	return nil
}

// marshal leaves v to its own marshaler, or else to the library.
func (w *writer) marshal(n *node, v reflect.Value) (failure *Error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			failure = &Error{Problem: "its marshaler panicked", Cause: fmt.Errorf("%v", recovered)}
		}
	}()
	if n.kind == kindOwnText {
		text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return &Error{Problem: "its marshaler failed", Cause: err}
		}
		return w.text(string(text))
	}
	out := bytes.NewBuffer(w.out)
	if err := json.MarshalWrite(out, v.Addr().Interface()); err != nil {
		return &Error{Problem: "its marshaler failed", Cause: cmp.Or(errors.Unwrap(err), err)}
	}
	w.out = out.Bytes()
	return nil
}

// end closes an object or an array, in place of its last comma.
func (w *writer) end(bracket byte) {
	w.out = append(bytes.TrimSuffix(w.out, []byte{','}), bracket)
}

func (w *writer) list(n *node, v reflect.Value) *Error {
	w.out = append(w.out, '[')
	for i := range v.Len() {
		if err := w.value(n.elem, v.Index(i)); err != nil {
			return err.within(strconv.Itoa(i))
		}
		w.out = append(w.out, ',')
	}
	w.end(']')
	return nil
}

func (w *writer) object(n *node, v reflect.Value) *Error {
	w.out = append(w.out, '{')
	for i := range n.fields {
		f := &n.fields[i]
		member := f.in(v, false)
		if !member.IsValid() || f.omits(member) {
			continue
		}
		w.out = append(w.out, f.label...)
		if err := w.value(f.node, member); err != nil {
			return err.within(f.name)
		}
		w.out = append(w.out, ',')
	}
	w.end('}')
	return nil
}

// entries writes a map in the order of its keys' JSON.
func (w *writer) entries(n *node, v reflect.Value) *Error {
	type entry struct {
		key  string
		elem reflect.Value
	}
	entries, start := make([]entry, 0, v.Len()), len(w.out)
	key, elems := reflect.New(n.key.typ).Elem(), reflect.MakeSlice(reflect.SliceOf(n.elem.typ), v.Len(), v.Len())
	for at := v.MapRange(); at.Next(); w.out = w.out[:start] {
		key.SetIterKey(at)
		if err := w.value(n.key, key); err != nil {
			return &Error{Problem: "in a key of the map: " + err.Problem, Cause: err.Cause}
		}
		e := entry{string(w.out[start:]), elems.Index(len(entries))}
		e.elem.SetIterValue(at)
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })

	brackets, before, between, after := "{}", "", ":", ","
	if n.kind == kindPairs {
		brackets, before, between, after = "[]", "[", ",", "],"
	}
	w.out = append(w.out, brackets[0])
	for i, e := range entries {
		if i > 0 && e.key == entries[i-1].key {
			return &Error{Problem: "two keys of the map have the same JSON"}
		}
		w.out = append(append(append(w.out, before...), e.key...), between...)
		if err := w.value(n.elem, e.elem); err != nil {
			if n.kind == kindPairs {
				return err.within("1").within(strconv.Itoa(i))
			}
			name, _ := jsontext.AppendUnquote(nil, e.key) // it was quoted just now
			return err.within(string(name))
		}
		w.out = append(w.out, after...)
	}
	w.end(brackets[1])
	return nil
}
