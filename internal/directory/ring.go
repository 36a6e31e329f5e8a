package directory

import (
	"cmp"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

const pointsPerMember = 30

// A ring gives each position to the member with the next point at or after
// it. It depends on the members alone, and silos of different builds must
// agree on it, so its layout never changes.
type ring struct {
	// ends ascends to MaxUint64; owners[i] holds (ends[i-1], ends[i]]. The range
	// that wraps is the first and the last of these.
	ends   []uint64
	owners []ident.SiloID
}

func newRing(members []membership.Member) ring {
	if len(members) == 0 {
		return ring{}
	}
	type point struct {
		position uint64
		member   int
	}
	keenest := reluctance(slices.MinFunc(members, func(a, b membership.Member) int { return reluctance(a) - reluctance(b) }))
	points := make([]point, 0, len(members)*pointsPerMember+1)
	for i, m := range members {
		if reluctance(m) != keenest {
			continue
		}
		name := append([]byte(m.ID.String()), 0)
		for n := range byte(pointsPerMember) {
			name[len(name)-1] = n
			points = append(points, point{xxhash.Sum64(name), i})
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Or(cmp.Compare(a.position, b.position), a.member-b.member) })
	points = append(points, point{math.MaxUint64, points[0].member})
	points = slices.CompactFunc(points, func(a, b point) bool { return a.position == b.position })

	r := ring{make([]uint64, len(points)), make([]ident.SiloID, len(points))}
	for i, p := range points {
		r.ends[i], r.owners[i] = p.position, members[p.member].ID
	}
	return r
}

// reluctance ranks members: only the least reluctant get points.
func reluctance(m membership.Member) (rank int) {
	if m.Draining {
		rank += 2
	}
	if len(m.Types) == 0 {
		rank++
	}
	return rank
}

// owner returns the zero ID on an empty ring.
func (r *ring) owner(position uint64) ident.SiloID {
	if i, _ := slices.BinarySearch(r.ends, position); i < len(r.owners) {
		return r.owners[i]
	}
	return ident.SiloID{}
}

func (r *ring) arc(i int) span {
	if i == 0 {
		return span{0, r.ends[0]}
	}
	return span{r.ends[i-1] + 1, r.ends[i]}
}

// territory returns the positions that silo owns.
func (r *ring) territory(silo ident.SiloID) spans {
	var owned spans
	for i, owner := range r.owners {
		if owner == silo {
			owned = append(owned, r.arc(i))
		}
	}
	return owned.union(nil)
}

// A share is the part of a set of positions that one silo owns.
type share struct {
	owner ident.SiloID
	spans spans
}

// divide splits a set among its owners.
func (r *ring) divide(set spans) (shares []share) {
	for _, s := range set {
		i, _ := slices.BinarySearch(r.ends, s.First)
		for ; i < len(r.ends) && r.arc(i).First <= s.Last; i++ {
			at := slices.IndexFunc(shares, func(sh share) bool { return sh.owner == r.owners[i] })
			if at < 0 {
				at, shares = len(shares), append(shares, share{owner: r.owners[i]})
			}
			shares[at].spans = shares[at].spans.union(spans{s}.intersect(spans{r.arc(i)}))
		}
	}
	return shares
}
