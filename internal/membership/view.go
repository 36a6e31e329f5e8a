package membership

import (
	"slices"

	"github.com/granary/granary/internal/ident"
)

// A View is the cluster's members at one point of its history. Views are
// numbered consecutively and never change: every silo sees the same members
// under the same number.
//
// A silo that was in an earlier view and is not in this one is dead: its lease
// is over and its fence is gone. It never comes back.
type View struct {
	Number uint64
	// Members is sorted by ID.
	Members []Member
}

// A Member is a silo that may be running grains.
type Member struct {
	ID ident.SiloID
	// Draining marks a silo that is giving up its grains and its ranges.
	Draining bool
	// Types maps each grain type that the silo hosts to its sorted methods.
	Types  map[string][]string
	Labels map[string]string
	// Build tells apart silos whose indexes may have different functions.
	Build string
}

// Member returns the member with the given ID, or nil.
func (v *View) Member(id ident.SiloID) *Member {
	i, ok := slices.BinarySearchFunc(v.Members, id, func(m Member, id ident.SiloID) int { return m.ID.Compare(id) })
	if !ok {
		return nil
	}
	return &v.Members[i]
}

// Hosts reports whether the silo has the grain type, with that method.
func (m *Member) Hosts(grainType, method string) bool {
	_, ok := slices.BinarySearch(m.Types[grainType], method)
	return ok
}
