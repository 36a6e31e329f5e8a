package jsonmap

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

const (
	// maxDepth bounds the nesting of parameters.
	maxDepth = 1000
	// maxMemory bounds what parameters decode to: "{}" can stand for a large struct.
	maxMemory = 4 * codec.MaxBytes
)

// Params reads a method's parameters from an object that holds them by name.
type Params struct{ root *node }

// ParamsOf plans for t, the generated struct of a method's parameters.
func ParamsOf(t reflect.Type) (Params, error) {
	root, err := newBuilder(true).tuple(t)
	return Params{root}, err
}

type reader struct {
	jsontext.Decoder
	input  bytes.Buffer
	site   ident.Site
	memory uintptr
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// Read fills the zero struct that into points to, and keeps no part of data.
// References make their calls from site. Its error is an [*Error].
func (p Params) Read(data []byte, into any, site ident.Site) (err error) {
	if data = bytes.TrimPrefix(data, []byte("\uFEFF")); len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}")
	}
	if len(data) > 1 && (data[0] == 0 || data[1] == 0 || data[0] >= 0xFE) {
		return &Error{Problem: "the JSON is not UTF-8; it may be UTF-16"}
	}
	r := readers.Get().(*reader)
	r.input, r.site, r.memory = *bytes.NewBuffer(data), site, 0
	r.Reset(&r.input) // which reads a bytes.Buffer in place
	defer func() {
		if recovered := recover(); recovered != nil {
			err = &Error{Field: string(r.StackPointer()), Problem: "its unmarshaler panicked", Cause: fmt.Errorf("%v", recovered)}
			return
		}
		r.input, r.site = bytes.Buffer{}, nil
		r.Reset(&r.input)
		readers.Put(r)
	}()
	if err := r.value(p.root, reflect.ValueOf(into).Elem()); err != nil {
		return r.explain(err)
	}
	end := r.InputOffset()
	if len(bytes.TrimLeft(data[end:], " \t\r\n")) > 0 {
		return &Error{Problem: fmt.Sprintf("more follows the JSON object, which ends at byte %d", end)}
	}
	return nil
}

// explain gives err the place where reading stopped.
func (r *reader) explain(err error) *Error {
	if own, ok := err.(*Error); ok { //nolint:errorlint // it is never wrapped
		return own
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.Err != nil {
		return &Error{Field: string(r.StackPointer()), Problem: e.Err.Error()}
	}
	e, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return &Error{Field: string(r.StackPointer()), Problem: err.Error()}
	case errors.Is(e, jsontext.ErrDuplicateName):
		return &Error{Field: string(e.JSONPointer), Problem: "it is given twice"}
	case errors.Is(e, io.ErrUnexpectedEOF):
		return &Error{Field: string(e.JSONPointer), Problem: "malformed JSON: it ends too early"}
	}
	return &Error{Field: string(e.JSONPointer), Problem: fmt.Sprintf("malformed JSON at byte %d: %v", e.ByteOffset, e.Err)}
}

func (r *reader) value(n *node, v reflect.Value) error {
	next := r.PeekKind()
	switch {
	case next == 'n' && n.nullable():
		_, err := r.ReadToken()
		return err
	case n.kind == kindImmutable:
		return r.value(n.elem, v.Field(1))
	case n.kind == kindPointer:
		if err := r.spend(n.elem.typ.Size()); err != nil {
			return err
		}
		v.Set(reflect.New(n.elem.typ))
		return r.value(n.elem, v.Elem())
	case n.kind == kindOwnJSON:
		return json.UnmarshalDecode(&r.Decoder, v.Addr().Interface(), json.RejectUnknownMembers(true))
	case next != n.token() && (next != 'f' || n.token() != 't'):
		found, err := r.ReadToken()
		if err != nil {
			return err
		}
		return fmt.Errorf("found %s, want %s", tokenNames[found.Kind()], n.wanted())
	}
	switch n.kind {
	case kindStruct:
		return r.object(n, v)
	case kindList:
		return r.list(n, v)
	case kindMap, kindPairs:
		return r.entries(n, v)
	case kindBytes:
		return json.UnmarshalDecode(&r.Decoder, v.Addr().Interface())
	case kindTime:
		return r.time(v)
	default:
		return r.scalar(n, v)
	}
}

func (r *reader) time(v reflect.Value) error {
	text, err := r.text()
	// RFC 3339 allows a space in place of the T, and lower case.
	t := (*time.Time)(v.Addr().UnsafePointer())
	if err == nil && t.UnmarshalText(text) != nil && t.UnmarshalText(bytes.ToUpper(bytes.Replace(text, []byte(" "), []byte("T"), 1))) != nil {
		return fmt.Errorf("found %s, want %s", ident.Printable(string(text)), wantedTime)
	}
	return err
}

// text reads a number or a literal, or the content of a string. It is valid until
// the next read.
func (r *reader) text() ([]byte, error) {
	raw, err := r.ReadValue()
	switch {
	case err != nil || raw[0] != '"':
		return raw, err
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	return jsontext.AppendUnquote(nil, raw)
}

func (r *reader) scalar(n *node, v reflect.Value) error {
	text, err := r.text()
	if err != nil {
		return err
	}
	switch n.kind {
	case kindString:
		v.SetString(string(text))
	case kindBool:
		if v.SetBool(string(text) == "true"); !v.Bool() && string(text) != "false" {
			err = strconv.ErrSyntax
		}
	case kindInt:
		var i int64
		i, err = strconv.ParseInt(string(text), 10, n.typ.Bits())
		v.SetInt(i)
	case kindUint:
		var u uint64
		u, err = strconv.ParseUint(string(text), 10, n.typ.Bits())
		v.SetUint(u)
	case kindFloat:
		var f float64
		if f, err = strconv.ParseFloat(string(text), n.typ.Bits()); !finite(f) {
			err = strconv.ErrRange
		}
		v.SetFloat(f)
	case kindComplex:
		var c complex128
		c, err = strconv.ParseComplex(string(text), n.typ.Bits())
		v.SetComplex(c)
	case kindDuration:
		var d time.Duration
		d, err = time.ParseDuration(string(text))
		v.SetInt(int64(d))
	case kindURL:
		err = (*url.URL)(v.Addr().UnsafePointer()).UnmarshalBinary(text)
	case kindOwnText:
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(text)
	default:
		return r.ref(n, v, string(text))
	}
	if err != nil {
		return fmt.Errorf("found %s, want %s", ident.Printable(string(text)), n.wanted())
	}
	return nil
}

func (r *reader) ref(n *node, v reflect.Value, text string) error {
	key, err := ident.UnquoteKey(text)
	if err != nil {
		return err
	}
	*(*ident.Ref)(v.Addr().UnsafePointer()) = ident.Ref{Site: r.site, Key: key}
	return n.keyKind.Check(key)
}

// open reads the start of an object or an array.
func (r *reader) open() error {
	if _, err := r.ReadToken(); err != nil || r.StackDepth() <= maxDepth {
		return err
	}
	return fmt.Errorf("it is nested deeper than the limit of %d", maxDepth)
}

func (r *reader) close() error {
	_, err := r.ReadToken()
	return err
}

func (r *reader) spend(size uintptr) error {
	if r.memory += size; r.memory > maxMemory {
		return fmt.Errorf("the parameters would take more memory than the limit of %d MiB", maxMemory>>20)
	}
	return nil
}

func (r *reader) object(n *node, v reflect.Value) error {
	if err := r.open(); err != nil {
		return err
	}
	given := make([]int, 0, 16) // of the required fields
	for r.PeekKind() != '}' {
		name, err := r.text()
		if err != nil {
			return err
		}
		i, ok := n.byName[string(name)]
		if !ok {
			return n.unknownField(string(name))
		}
		f := &n.fields[i]
		if f.required {
			given = append(given, i)
		}
		if len(f.index) > 1 { // it may be behind an embedded pointer
			err = r.spend(f.behind(v))
		}
		if err == nil {
			err = r.value(f.node, f.in(v, true))
		}
		if err != nil {
			return err
		}
	}
	if err := r.close(); err != nil {
		return err
	}
	return n.missingField(given)
}

func (r *reader) list(n *node, v reflect.Value) error {
	if err := r.open(); err != nil {
		return err
	}
	grows, count := v.Kind() == reflect.Slice, 0
	for ; r.PeekKind() != ']'; count++ {
		if grows {
			if err := r.spend(n.elem.typ.Size()); err != nil {
				return err
			}
			v.Grow(1)
			v.SetLen(count + 1)
		}
		var err error
		if count < v.Len() {
			err = r.value(n.elem, v.Index(count))
		} else {
			err = r.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if grows && count == 0 {
		v.Set(reflect.MakeSlice(n.typ, 0, 0))
	}
	if err := r.close(); err != nil || count == v.Len() {
		return err
	}
	return fmt.Errorf("found %d items, want %d", count, v.Len())
}

var errNoPair = errors.New("want a [key, value] pair")

func (r *reader) entries(n *node, v reflect.Value) error {
	if err := r.open(); err != nil {
		return err
	}
	v.Set(reflect.MakeMap(n.typ))
	key, elem := reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem()
	for next := r.PeekKind(); next != '}' && next != ']'; next = r.PeekKind() {
		key.SetZero()
		elem.SetZero()
		if err := r.entry(n, key, elem); err != nil {
			return err
		}
		before := v.Len()
		if v.SetMapIndex(key, elem); v.Len() == before { // as "1" and "01" are
			return errors.New("it is given twice")
		}
	}
	return r.close()
}

func (r *reader) entry(n *node, key, elem reflect.Value) error {
	if err := r.spend(n.key.typ.Size() + n.elem.typ.Size()); err != nil {
		return err
	}
	if n.kind == kindPairs {
		if err := r.bracket('['); err != nil {
			return err
		}
	}
	if err := r.value(n.key, key); err != nil {
		return err
	}
	if err := r.value(n.elem, elem); err != nil || n.kind == kindMap {
		return err
	}
	return r.bracket(']')
}

func (r *reader) bracket(want jsontext.Kind) error {
	found, err := r.ReadToken()
	if err == nil && found.Kind() != want {
		return errNoPair
	}
	return err
}
