// Package jsonmap maps a method's parameters and results to JSON, and describes
// them in JSON Schema. One plan drives both, so a schema cannot drift from what is
// read or written.
//
// The JSON library checks the syntax, and handles bytes and types with JSON
// marshalers. Structs and containers are walked here, because the library knows
// nothing of references, of Immutable or of fields that calls do not carry, and
// takes null for any zero.
package jsonmap

import (
	"fmt"
	"net/url"
	"reflect"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindComplex
	kindString
	kindBytes
	kindTime
	kindDuration
	kindURL
	kindOwnJSON
	kindOwnText
	kindRef
	kindImmutable
	kindPointer
	kindList
	kindMap
	// kindPairs is a map whose keys cannot be the names of an object.
	kindPairs
	kindStruct
)

// A node says how one type is read, or how it is written.
type node struct {
	kind      kind
	typ       reflect.Type
	key, elem *node
	// quoted is set for a number or a boolean that stands in a string.
	quoted bool

	fields []field
	byName map[string]int

	grainType string
	keyKind   ident.KeyKind
}

// nullable reports whether null is among the type's values.
func (n *node) nullable() bool {
	switch n.kind {
	case kindImmutable:
		return n.elem.nullable()
	case kindPointer, kindRef, kindOwnJSON, kindMap, kindPairs:
		return true
	case kindList, kindBytes:
		return n.typ.Kind() == reflect.Slice
	default:
		return false
	}
}

// A builder makes the nodes for one direction, since a type may have a marshaler
// and no unmarshaler.
type builder struct {
	reading bool
	byType  map[reflect.Type]*node
}

func newBuilder(reading bool) *builder { return &builder{reading, map[reflect.Type]*node{}} }

func (b *builder) node(t reflect.Type) (_ *node, err error) {
	if n, ok := b.byType[t]; ok {
		return n, nil
	}
	n := &node{typ: t}
	b.byType[t] = n
	if n.kind, err = b.kindOf(t); err != nil {
		return nil, err
	}
	switch n.kind {
	case kindRef:
		n.grainType, n.keyKind, err = codec.DescribeRef(t)
	case kindImmutable:
		n.elem, err = b.node(t.Field(1).Type)
	case kindPointer, kindList:
		n.elem, err = b.node(t.Elem())
	case kindMap:
		err = b.fillMap(n)
	case kindStruct:
		err = b.fillStruct(n)
	default:
	}
	return n, err
}

var timeType = reflect.TypeFor[time.Time]()

func (b *builder) kindOf(t reflect.Type) (kind, error) {
	switch {
	case t == timeType:
		return kindTime, nil
	case t == reflect.TypeFor[time.Duration]():
		return kindDuration, nil
	case t == reflect.TypeFor[url.URL]():
		return kindURL, nil
	case codec.IsRef(t):
		return kindRef, nil
	case codec.IsShared(t):
		return kindImmutable, nil
	case b.ownsJSON(t):
		return kindOwnJSON, nil
	}
	return b.plainKindOf(t)
}

// plainKindOf disregards t's JSON marshalers.
func (b *builder) plainKindOf(t reflect.Type) (kind, error) {
	switch {
	case b.ownsText(t):
		return kindOwnText, nil
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		return kindTime, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return kindBool, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return kindInt, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return kindUint, nil
	case reflect.Float32, reflect.Float64:
		return kindFloat, nil
	case reflect.Complex64, reflect.Complex128:
		return kindComplex, nil
	case reflect.String:
		return kindString, nil
	case reflect.Slice, reflect.Array:
		if t.Elem() == reflect.TypeFor[byte]() {
			return kindBytes, nil
		}
		return kindList, nil
	case reflect.Map:
		return kindMap, nil
	case reflect.Pointer:
		return kindPointer, nil
	case reflect.Struct:
		return kindStruct, nil
	default:
		return 0, fmt.Errorf("%v has no JSON form", t)
	}
}

func (b *builder) fillMap(n *node) (err error) {
	if n.key, err = b.node(n.typ.Key()); err != nil {
		return err
	}
	// As in encoding/json, a key's JSON marshalers give way to anything that makes a name.
	if k, _ := b.plainKindOf(n.key.typ); n.key.kind == kindOwnJSON && k <= kindOwnText {
		n.key = &node{kind: k, typ: n.key.typ}
	}
	switch n.key.kind {
	case kindInt, kindUint, kindBool:
		n.key = n.key.inQuotes()
	case kindString, kindOwnText, kindTime, kindDuration, kindBytes:
	default:
		n.kind = kindPairs
	}
	n.elem, err = b.node(n.typ.Elem())
	return err
}

// inQuotes returns the node for the same type under the tag option "string".
func (n *node) inQuotes() *node {
	quoted := *n
	switch {
	case n.kind <= kindFloat:
		quoted.quoted = true
	case n.kind == kindPointer && n.elem != nil && n.elem.kind <= kindFloat:
		quoted.elem = n.elem.inQuotes()
	default:
		return n
	}
	return &quoted
}
