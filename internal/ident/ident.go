// Package ident names things: grains, their keys, and silos.
package ident

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"
)

// MaxNameBytes bounds the name of a cluster, grain type, method or state.
const MaxNameBytes = 128

// GrainID identifies a grain within its cluster.
type GrainID struct {
	// Type is the stored name of the grain's type.
	Type string
	// Key is the grain's key as text: a string key's own bytes, a decimal
	// int64, a canonical UUID, or ID+Ext for a compound key.
	Key string
}

// String returns Type/Key. The key is quoted unless it is plain printable
// text, so the result is safe to log or print to a terminal.
func (id GrainID) String() string {
	return Printable(id.Type) + "/" + Printable(id.Key)
}

// golden is an odd multiplier that mixes bits well.
const golden = 0x9e3779b97f4a7c15

// Hash is the grain's position on the directory's ring. Silos of different
// builds must agree on it, so it never changes. As a method it would be public API.
func Hash(id GrainID) uint64 {
	return xxhash.Sum64String(id.Key) + xxhash.Sum64String(id.Type)*golden
}

// Rendezvous picks one of n silos for the grain. Everyone who has the same silos
// picks the same one, and a silo that comes or goes changes only its own share.
func Rendezvous(id GrainID, n int, silo func(int) SiloID) (best int) {
	var highest uint64
	hash := Hash(id)
	for i := range n {
		score := (xxhash.Sum64String(silo(i).String()) ^ hash) * golden
		if score = (score ^ score>>32) * golden; score >= highest {
			best, highest = i, score
		}
	}
	return best
}

// Printable returns s for use in a message: as it is when plain, else quoted,
// and cut short when long.
func Printable(s string) string {
	const longest = 200
	if len(s) > longest {
		return strconv.Quote(s[:longest]) + "…"
	}
	if quoted := strconv.Quote(s); s == "" || len(quoted) != len(s)+2 || strings.Contains(s, " ") {
		return quoted
	}
	return s
}

// CheckName reports why name cannot name a cluster, grain type or state.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("the name has %d bytes; the limit is %d", len(name), MaxNameBytes)
	case strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) }):
		return fmt.Errorf("the name %q may hold only letters, digits, dots, underscores, hyphens and colons", name)
	}
	return nil
}

func isNameRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-:", r)
}

// A Site is where a reference makes its calls from: a silo or one of its
// grains. Only the router looks inside.
type Site interface{ Silo() SiloID }

// Ref is the only field of every generated reference type, whose ID method
// supplies the grain's type. The zero Ref refers to no grain.
//
// It is not comparable, since == would tell apart two references to one grain
// that differ in their Site.
type Ref struct {
	_    [0]func()
	Site Site
	Key  string
}
