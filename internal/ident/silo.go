package ident

import (
	"fmt"
	"strconv"
	"strings"
	"unique"
)

// SiloID identifies one life of one silo: a silo that restarts or rejoins at
// the same address has a new ID. It is comparable, and its zero value names
// no silo.
type SiloID struct {
	// Interned, because every directory entry holds one.
	text unique.Handle[string]
}

const maxSiloIDBytes = 512

// NewSiloID returns the ID of the life of the silo at addr that life, a random
// number, tells from the others.
func NewSiloID(addr string, life uint64) SiloID {
	return SiloID{unique.Make(addr + "#" + strconv.FormatUint(life, 36))}
}

// ParseSiloID reverses [SiloID.String].
func ParseSiloID(text string) (SiloID, error) {
	if text == "" {
		return SiloID{}, nil
	}
	addr, life, _ := strings.Cut(text, "#")
	n, err := strconv.ParseUint(life, 36, 64)
	if err != nil || addr == "" || len(text) > maxSiloIDBytes {
		return SiloID{}, fmt.Errorf("%s is not a silo ID, which looks like 10.0.0.7:4100#1x9k2m", Printable(text))
	}
	return NewSiloID(addr, n), nil
}

// IsZero reports whether id names no silo.
func (id SiloID) IsZero() bool { return id == SiloID{} }

// Addr returns the host and port at which the silo is reached.
func (id SiloID) Addr() string {
	addr, _, _ := strings.Cut(id.String(), "#")
	return addr
}

// String returns the address and a suffix that is unique to this life, or ""
// for the zero ID.
func (id SiloID) String() string {
	if id.IsZero() {
		return ""
	}
	return id.text.Value()
}

// Compare orders IDs by their text.
func (id SiloID) Compare(other SiloID) int { return strings.Compare(id.String(), other.String()) }

// MarshalText implements [encoding.TextMarshaler].
func (id SiloID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *SiloID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseSiloID(string(text))
	return err
}
