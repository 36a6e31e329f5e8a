package collections

import (
	"context"
	"iter"
	"reflect"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/ordered"
)

// A Directory is a set of up to [MaxDirectoryLen] grain keys, listed latest first.
// If it outgrows that, open the same name as a [BigDirectory]: the keys are there.
type Directory[K granary.Key] struct{ keySet[K] }

// NewDirectory returns the directory with this name, whose calls are made through c.
func NewDirectory[K granary.Key](c granary.Caller, name string) *Directory[K] {
	return &Directory[K]{newKeySet[K](c, name, MaxDirectoryLen)}
}

// A BigDirectory is a set of any number of grain keys, listed latest first. A Bloom
// filter spares most new keys a look-up, and never changes an answer.
type BigDirectory[K granary.Key] struct{ keySet[K] }

// NewBigDirectory returns the directory with this name, whose calls are made through c.
func NewBigDirectory[K granary.Key](c granary.Caller, name string) *BigDirectory[K] {
	return &BigDirectory[K]{newKeySet[K](c, name, 0)}
}

// keySet gives both directories their methods.
type keySet[K granary.Key] struct {
	list   handle
	kind   ident.KeyKind
	maxLen uint64
}

// keyTypes are stored, so they never change.
var keyTypes = [...]string{
	ident.StringKey:        "string keys",
	ident.Int64Key:         "int64 keys",
	ident.UUIDKey:          "UUID keys",
	ident.Int64CompoundKey: "compound int64 keys",
	ident.UUIDCompoundKey:  "compound UUID keys",
}

func newKeySet[K granary.Key](c granary.Caller, name string, maxLen uint64) keySet[K] {
	kind, _ := ident.KindOf(reflect.TypeFor[K]()) // the constraint admits only keys
	return keySet[K]{newHandle(c, name, keyTypes[kind]), kind, maxLen}
}

func (s *keySet[K]) keys() *keySet[K] { return s }

func (s *keySet[K]) format(key K) (string, error) {
	text := ident.FormatKey(s.kind, key)
	if s.list.invalid != nil {
		return "", s.list.refuse(s.list.invalid)
	}
	if err := s.kind.Check(text); err != nil {
		return "", s.list.refuse(err)
	}
	return text, nil
}

// Add adds a key, and reports whether it was absent. A key that is present keeps its place.
func (s *keySet[K]) Add(ctx context.Context, key K) (bool, error) {
	return s.change(ctx, ordered.AddKeys, key)
}

// Remove removes a key, and reports whether it was present.
func (s *keySet[K]) Remove(ctx context.Context, key K) (bool, error) {
	return s.change(ctx, ordered.RemoveKey, key)
}

func (s *keySet[K]) change(ctx context.Context, verb ordered.Verb, key K) (bool, error) {
	text, err := s.format(key)
	if err != nil {
		return false, err
	}
	result, err := s.list.change(ctx, ordered.Change{Verb: verb, Values: []string{text}, MaxLen: s.maxLen})
	return result.Changed > 0, err
}

// AddAll adds the keys in order, and returns how many were absent. Up to 500 keys
// are added atomically. More take several commits, and beside an error the count
// is of those known to have been added. Repeating the call is harmless.
func (s *keySet[K]) AddAll(ctx context.Context, keys ...K) (added int, err error) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		if texts[i], err = s.format(key); err != nil {
			return 0, err
		}
	}
	err = s.list.changeInParts(ctx, ordered.Change{Verb: ordered.AddKeys, Values: texts, MaxLen: s.maxLen},
		func(r ordered.Result) { added += r.Changed })
	return added, err
}

// Contains reports whether the key is present.
func (s *keySet[K]) Contains(ctx context.Context, key K) (bool, error) {
	text, err := s.format(key)
	if err != nil {
		return false, err
	}
	found, err := s.list.ref.Contains(ctx, s.list.holds, text)
	return found, s.list.named(err)
}

// Len returns the number of keys.
func (s *keySet[K]) Len(ctx context.Context) (int64, error) { return s.list.len(ctx) }

// Keys returns a page of up to limit keys, latest first. The cursor is "" for the
// first page, and then the Next of the page before.
func (s *keySet[K]) Keys(ctx context.Context, cursor string, limit int) (granary.Page[K], error) {
	return readPage(ctx, &s.list, Latest, cursor, limit, func(e ordered.Entry) (K, error) {
		return ident.ParseKey[K](s.kind, e.Value), nil
	})
}

// All yields every key, latest first, reading a page at a time. It ends after an error.
func (s *keySet[K]) All(ctx context.Context) iter.Seq2[K, error] {
	return allPages(func(cursor string) (granary.Page[K], error) { return s.Keys(ctx, cursor, iteratorLimit) })
}

// Clear removes every key at once. The store's space is freed in the background.
func (s *keySet[K]) Clear(ctx context.Context) error { return s.list.clear(ctx) }
