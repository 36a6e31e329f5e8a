package jsonmap

import (
	"encoding"
	"reflect"

	"github.com/go-json-experiment/json"

	"github.com/granary/granary/internal/codec"
)

// Methods are looked up by constant names: any other lookup makes the linker keep
// every exported method in the user's program.

func (b *builder) ownsJSON(t reflect.Type) bool {
	if b.reading {
		return owns[json.Unmarshaler](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalJSON") }) ||
			owns[json.UnmarshalerFrom](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalJSONFrom") })
	}
	return owns[json.Marshaler](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalJSON") }) ||
		owns[json.MarshalerTo](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalJSONTo") })
}

func (b *builder) ownsText(t reflect.Type) bool {
	if b.reading {
		return owns[encoding.TextUnmarshaler](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalText") })
	}
	return owns[encoding.TextMarshaler](t, func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalText") })
}

// owns reports whether t has the method of I, and that speaks for all of t. One
// promoted from an embedded field would lose the fields beside it.
func owns[I any](t reflect.Type, lookup func(reflect.Type) (reflect.Method, bool)) bool {
	iface := reflect.TypeFor[I]()
	return reflect.PointerTo(t).Implements(iface) && (!codec.Inherits(t, iface, lookup) || t.NumField() == 1)
}
