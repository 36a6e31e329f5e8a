package granary

import (
	"github.com/google/uuid"

	"github.com/granary/granary/internal/ident"
)

// Key is the constraint that a grain's key type satisfies. A string key is exact
// bytes, up to 1 KiB: "a" and "A" are two grains, and "" is a third.
type Key interface {
	~string | ~int64 | ~[16]byte | Compound[int64] | Compound[UUID] | Compound[[16]byte]
}

// UUID is the usual 16-byte key. Any other type of 16 bytes serves too.
type UUID = uuid.UUID

// A Compound key extends a number or a UUID by a string of up to 1 KiB.
type Compound[T ~int64 | ~[16]byte] struct {
	ID  T
	Ext string
}

// GrainID identifies a grain within its cluster, and is comparable:
//
//	type GrainID struct {
//		Type string // the type's stored name
//		Key  string // the key as text
//	}
//
//	func (GrainID) String() string // Type/Key, quoted and cut as need be for a log
//
// The text of a key is a string as it is, an int64 in decimal, a UUID in lower case
// with hyphens, or a [Compound] as ID+Ext.
type GrainID = ident.GrainID
