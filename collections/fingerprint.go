package collections

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ordered"
)

// fingerprint identifies an encoded value, given the encoding of its type's zero.
// It is stored, so it never changes.
func fingerprint(encoded, zero []byte) ([ordered.SumBytes]byte, error) {
	var room [256]byte
	form, _, err := appendCanonical(room[:0], encoded, zero)
	sum := sha256.Sum256(form)
	return [ordered.SumBytes]byte(sum[:]), err
}

// appendCanonical appends the first value of b with its maps sorted, and returns the
// rest of b. Where zero is a map the value is a struct, and its fields that are zero
// are left out, so that adding a field to a type keeps its fingerprints.
func appendCanonical(form, b, zero []byte) (_, rest []byte, err error) {
	switch msgp.NextType(b) {
	case msgp.MapType:
		return appendCanonicalMap(form, b, zero)
	case msgp.ArrayType:
		var n uint32
		n, b, err = msgp.ReadArrayHeaderBytes(b)
		form = msgp.AppendArrayHeader(form, n)
		for ; n > 0 && err == nil; n-- {
			form, b, err = appendCanonical(form, b, nil)
		}
		return form, b, err
	default:
		rest, err = msgp.Skip(b)
		return append(form, b[:len(b)-len(rest)]...), rest, err
	}
}

func appendCanonicalMap(form, b, zero []byte) (_, rest []byte, err error) {
	n, b, err := msgp.ReadMapHeaderBytes(b)
	if err != nil {
		return nil, nil, err
	}
	pairs, room := make([][]byte, 0, n), make([]byte, 0, min(len(b), 256))
	for range n {
		var empty []byte
		if name, _, err := msgp.ReadStringZC(b); err == nil && msgp.NextType(zero) == msgp.MapType {
			empty = msgp.Locate(string(name), zero)
		}
		start := len(room)
		if room, b, err = appendCanonical(room, b, nil); err != nil {
			return nil, nil, err
		}
		value := len(room)
		if room, b, err = appendCanonical(room, b, empty); err != nil {
			return nil, nil, err
		}
		if msgp.NextType(empty) == msgp.MapType {
			empty = msgp.AppendMapHeader(nil, 0) // a struct with every field left out
		}
		if !bytes.Equal(room[value:], empty) {
			pairs = append(pairs, room[start:])
		}
	}
	slices.SortFunc(pairs, bytes.Compare)
	form = msgp.AppendMapHeader(form, uint32(len(pairs)))
	for _, pair := range pairs {
		form = append(form, pair...)
	}
	return form, b, nil
}
