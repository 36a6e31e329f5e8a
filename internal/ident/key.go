package ident

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"github.com/google/uuid"
)

// MaxKeyBytes bounds a string key, and the Ext of a compound key.
const MaxKeyBytes = 1024

// MaxKeyTextBytes bounds the text of a key of any kind.
const MaxKeyTextBytes = MaxKeyBytes + len("00000000-0000-0000-0000-000000000000+")

// KeyKind is one of the five shapes that a grain's key can have.
type KeyKind uint8

// The kinds of key.
const (
	StringKey KeyKind = iota
	Int64Key
	UUIDKey
	Int64CompoundKey
	UUIDCompoundKey
)

// compound has the layout of granary.Compound.
type compound[T any] struct {
	ID  T
	Ext string
}

// KindOf returns the kind of key that t is, if it is one.
func KindOf(t reflect.Type) (kind KeyKind, ok bool) {
	switch {
	case t.Kind() == reflect.String:
		return StringKey, true
	case t.Kind() == reflect.Int64:
		return Int64Key, true
	case t.Kind() == reflect.Array && t.Len() == 16 && t.Elem().Kind() == reflect.Uint8:
		return UUIDKey, true
	case t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Type.Kind() == reflect.String:
		switch id, _ := KindOf(t.Field(0).Type); id {
		case Int64Key:
			return Int64CompoundKey, true
		case UUIDKey:
			return UUIDCompoundKey, true
		default:
		}
	}
	return 0, false
}

// Check reports why text is not the canonical text of a key of this kind.
// Only that one spelling is accepted: another would name another grain.
func (k KeyKind) Check(text string) error {
	id, ext := text, ""
	switch k {
	case StringKey:
		return checkLength(text)
	case Int64CompoundKey, UUIDCompoundKey:
		var compound bool
		if id, ext, compound = strings.Cut(text, "+"); !compound {
			return fmt.Errorf("key %s is not a compound key, which is written ID+Ext", Printable(text))
		}
	default:
	}
	if k == Int64Key || k == Int64CompoundKey {
		if n, err := strconv.ParseInt(id, 10, 64); err != nil || strconv.FormatInt(n, 10) != id {
			return fmt.Errorf("key %s is not an int64 in plain decimal", Printable(id))
		}
	} else if u, err := uuid.Parse(id); err != nil || u.String() != id {
		return fmt.Errorf("key %s is not a UUID in lower case with hyphens", Printable(id))
	}
	return checkLength(ext)
}

func checkLength(key string) error {
	if len(key) > MaxKeyBytes {
		return fmt.Errorf("the key has %d bytes; the limit is %d", len(key), MaxKeyBytes)
	}
	return nil
}

// FormatKey returns the text of key, whose type must be of the given kind.
func FormatKey[K any](kind KeyKind, key K) string {
	p := unsafe.Pointer(&key)
	switch kind {
	case StringKey:
		return *(*string)(p)
	case Int64Key:
		return strconv.FormatInt(*(*int64)(p), 10)
	case UUIDKey:
		return (*uuid.UUID)(p).String()
	case Int64CompoundKey:
		c := (*compound[int64])(p)
		var digits [20]byte
		return string(strconv.AppendInt(digits[:0], c.ID, 10)) + "+" + c.Ext
	default:
		c := (*compound[uuid.UUID])(p)
		return c.ID.String() + "+" + c.Ext
	}
}

// ParseKey reverses [FormatKey]. Text that fails [KeyKind.Check] yields zero
// in place of its malformed part.
func ParseKey[K any](kind KeyKind, text string) (key K) {
	p := unsafe.Pointer(&key)
	switch kind {
	case StringKey:
		*(*string)(p) = text
	case Int64Key:
		*(*int64)(p), _ = strconv.ParseInt(text, 10, 64)
	case UUIDKey:
		*(*uuid.UUID)(p), _ = uuid.Parse(text)
	case Int64CompoundKey:
		id, ext, _ := strings.Cut(text, "+")
		*(*compound[int64])(p) = compound[int64]{ParseKey[int64](Int64Key, id), ext}
	default:
		id, ext, _ := strings.Cut(text, "+")
		*(*compound[uuid.UUID])(p) = compound[uuid.UUID]{ParseKey[uuid.UUID](UUIDKey, id), ext}
	}
	return key
}
