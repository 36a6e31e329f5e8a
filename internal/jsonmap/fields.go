package jsonmap

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A field is a member of an object.
type field struct {
	name string
	// label is the name in quotes, with its colon.
	label []byte
	// index leads to it through embedded structs.
	index []int
	*node
	tagged, omitEmpty, omitZero bool
	// required is set for a parameter that must be given, and for a field that is
	// always written.
	required bool
}

// fillStruct names fields as encoding/json does, but refuses a tie between two
// of them where that would drop both.
func (b *builder) fillStruct(n *node) error {
	all, err := b.fields(n.typ, nil, []reflect.Type{n.typ})
	if err != nil {
		return err
	}
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.index)
		}
		return 2*len(f.index) + 1
	}
	best := map[string]int{}
	for _, f := range all {
		best[f.name] = min(cmp.Or(best[f.name], rank(f)), rank(f))
	}
	for _, f := range all {
		if rank(f) != best[f.name] {
			continue
		}
		if _, taken := n.byName[f.name]; taken {
			return fmt.Errorf("two fields of %v have the JSON name %q", n.typ, f.name)
		}
		n.add(f)
	}
	return nil
}

func (n *node) add(f field) {
	if n.byName == nil {
		n.byName = map[string]int{}
	}
	f.label, _ = jsontext.AppendQuote(nil, f.name) // which mends invalid UTF-8
	f.label = append(f.label, ':')
	n.byName[f.name] = len(n.fields)
	n.fields = append(n.fields, f)
}

// fields lists those of t, which is embedded at index within the enclosing types.
func (b *builder) fields(t reflect.Type, index []int, enclosing []reflect.Type) (all []field, _ error) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || f.Tag.Get("granary") == "-" || f.Name == "_" {
			continue
		}
		name, rest, _ := strings.Cut(tag, ",")
		options, path := strings.Split(rest, ","), slices.Concat(index, f.Index)
		if inner := b.embedded(f); inner != nil && name == "" {
			if slices.Contains(enclosing, inner) {
				continue
			}
			promoted, err := b.fields(inner, path, append(slices.Clip(enclosing), inner))
			if err != nil {
				return nil, err
			}
			for _, p := range promoted {
				p.required = p.required && f.Type == inner
				all = append(all, p)
			}
			continue
		}
		if !f.IsExported() && (name == "" || !f.Anonymous) {
			return nil, fmt.Errorf("%v has no JSON form, since its field %s is unexported; "+
				"give it text or JSON marshalers, or tag the field `json:\"-\"`", t, f.Name)
		}
		child, err := b.node(f.Type)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		if slices.Contains(options, "string") {
			child = child.inQuotes()
		}
		omitEmpty, omitZero := slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")
		all = append(all, field{
			name: cmp.Or(name, f.Name), index: path, node: child,
			tagged: name != "", omitEmpty: omitEmpty, omitZero: omitZero, required: !b.reading && !omitEmpty && !omitZero,
		})
	}
	return all, nil
}

// embedded returns the struct whose fields f promotes, or nil.
func (b *builder) embedded(f reflect.StructField) reflect.Type {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if k, _ := b.kindOf(t); f.Anonymous && k == kindStruct {
		return t
	}
	return nil
}

// tuple makes an object of a generated struct of parameters or results.
func (b *builder) tuple(t reflect.Type) (*node, error) {
	n := &node{kind: kindStruct, typ: t}
	for f := range t.Fields() {
		name := cmp.Or(f.Tag.Get("granary"), f.Name)
		child, err := b.node(f.Type)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		optional := b.reading && (child.kind == kindPointer || f.Tag.Get("variadic") != "")
		n.add(field{name: name, index: f.Index, node: child, required: !optional})
	}
	return n, nil
}

// in returns the field within v, which is addressable. It is invalid behind a nil
// embedded pointer, unless allocate is set.
func (f *field) in(v reflect.Value, allocate bool) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() && !allocate {
				return reflect.Value{}
			}
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		if v = v.Field(i); !v.CanSet() { // embedded, and of an unexported type
			v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
		}
	}
	return v
}

// omits reports whether the field's tag leaves out v.
func (f *field) omits(v reflect.Value) bool {
	if f.omitZero {
		if v.IsZero() {
			return true
		}
		if z, ok := reflect.TypeAssert[interface{ IsZero() bool }](reflect.Indirect(v).Addr()); ok && z.IsZero() {
			return true
		}
	}
	if !f.omitEmpty {
		return false
	}
	switch v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	default:
		return v.Kind() != reflect.Struct && v.IsZero()
	}
}

// behind returns the size of the embedded structs that must be made to reach the
// field within v.
func (f *field) behind(v reflect.Value) (size uintptr) {
	for _, i := range f.index[:len(f.index)-1] {
		if v = v.Field(i); v.Kind() == reflect.Pointer && v.IsNil() {
			size += v.Type().Elem().Size()
			v = reflect.Zero(v.Type().Elem())
		}
		v = reflect.Indirect(v)
	}
	return size
}
