package codec

import (
	"reflect"

	"github.com/granary/granary/internal/ident"
)

// IsShared reports whether t is a struct that is marked [Shared].
func IsShared(t reflect.Type) bool { return isShared(t) }

// IsRef reports whether t is a generated reference, whose memory is an [ident.Ref].
func IsRef(t reflect.Type) bool { return isRef(t) }

// DescribeRef returns the type and the kind of key of the grains that t refers to.
func DescribeRef(t reflect.Type) (grainType string, key ident.KeyKind, err error) {
	n := node{typ: t}
	err = n.fillRef()
	return n.grainType, n.keyKind, err
}

// Inherits reports whether t, whose pointer implements iface, has its one method
// only from an embedded field. Lookup finds that method.
func Inherits(t, iface reflect.Type, lookup func(reflect.Type) (reflect.Method, bool)) bool {
	if !embeds(t, iface) {
		return false
	}
	m, ok := lookup(t)
	if !ok {
		m, _ = lookup(reflect.PointerTo(t))
	}
	return !declares(t, m)
}
