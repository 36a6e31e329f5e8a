package directory

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A span is the ring's positions from First to Last, both included. It never
// wraps: a range that passes zero is two spans.
type span struct{ First, Last uint64 }

// spans is a set of positions. Its spans ascend and do not touch, so equal
// sets are equal slices. It is never changed in place.
type spans []span

func (s spans) contains(position uint64) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].Last >= position })
	return i < len(s) && s[i].First <= position
}

func (s spans) overlaps(other spans) bool { return len(s.intersect(other)) > 0 }

func (s spans) intersect(other spans) (both spans) {
	for len(s) > 0 && len(other) > 0 {
		if first, last := max(s[0].First, other[0].First), min(s[0].Last, other[0].Last); first <= last {
			both = append(both, span{first, last})
		}
		if s[0].Last < other[0].Last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

func (s spans) minus(other spans) spans {
	var gaps spans
	next := uint64(0)
	for _, o := range other {
		if o.First > next {
			gaps = append(gaps, span{next, o.First - 1})
		}
		if o.Last == math.MaxUint64 {
			return s.intersect(gaps)
		}
		next = o.Last + 1
	}
	return s.intersect(append(gaps, span{next, math.MaxUint64}))
}

// union accepts spans in any order.
func (s spans) union(other spans) (either spans) {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.First, b.First) })
	for _, next := range all {
		if n := len(either) - 1; n >= 0 && (next.First <= either[n].Last || next.First-1 == either[n].Last) {
			either[n].Last = max(either[n].Last, next.Last)
		} else {
			either = append(either, next)
		}
	}
	return either
}
