// Package collections lists grains and values, durably and by name.
//
// A [Directory] or [BigDirectory] is a set of grain keys, and [GetAll] pages through
// the state of the grains that it lists. A [Collection] is an ordered list of
// values. A [BloomFilter] remembers which keys it may have seen.
//
// Each is kept by a grain, so add [Grains] to the silos' configuration:
//
//	granary.Config{Store: db, Grains: append(collections.Grains(), HostAccount(NewAccount))}
//
// Like a grain, a collection always exists. Its constructor only makes a handle,
// which is cheap and safe for concurrent use. A change is durable when it returns,
// and one that is refused matches [granary.ErrNotRun].
package collections

//go:generate go tool granarygen

import (
	"errors"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ordered"
)

// Grains returns the grain types that keep collections, for [granary.Config].
func Grains() []granary.GrainType {
	return []granary.GrainType{hostList(newList, granary.Reentrant()), bloomGrain()}
}

const (
	// MaxDirectoryLen is the most keys that a [Directory] accepts.
	MaxDirectoryLen = 10_000
	// MaxItemBytes bounds the encoding of one item of a [Collection].
	MaxItemBytes = 1 << 20
	// MaxLimit is the most items that a page may be asked to hold.
	MaxLimit = cursor.MaxLimit
)

var (
	// ErrFull means that a [Directory] has reached [MaxDirectoryLen].
	ErrFull = ordered.ErrFull
	// ErrWrongType means that the name belongs to another kind of collection, or to
	// one with another type of key or item.
	ErrWrongType = ordered.ErrWrongType
	// ErrNotFound means that a [Collection] has no item with that id.
	ErrNotFound = errors.New("no such item")
	// ErrInvalidCursor means that a cursor is malformed, or belongs to another
	// collection or order.
	ErrInvalidCursor = cursor.ErrInvalid
	// ErrInvalidLimit means that a page's limit is not from 1 to [MaxLimit].
	ErrInvalidLimit = cursor.ErrLimit
)
