package meter

import (
	"cmp"
	"slices"
	"time"

	"github.com/granary/granary/internal/ident"
)

// A Snapshot is what a meter has counted since it was made. Each watcher keeps its
// last one, and finds what is new with [Snapshot.Sub].
//
// A call is counted when it ends, on the silo of its grain. So the sum over a
// cluster has each call once.
type Snapshot struct {
	// Meter tells one meter's snapshots from another's.
	Meter uint64
	// Watched is how long the meter has been on. Divide by it for rates.
	Watched time.Duration
	// Methods are those that have been called, by type and name.
	Methods []Method
	// Grains are the hottest, with the most calls first.
	Grains []Grain
}

// A Method is the calls of one method of one grain type.
type Method struct {
	Type, Name string
	// Calls includes Errors. For a busy method it is an estimate.
	Calls int64
	// Errors is exact. It includes calls that were refused or timed out.
	Errors int64
	// Latency includes the wait in line.
	Latency Histogram
}

// A Grain is the calls of one grain since it became one of the hottest. They are
// estimates if its methods are busy.
type Grain struct {
	ID ident.GrainID
	// Entry changes if the grain drops out and comes back, counting from zero.
	Entry         uint64
	Calls, Errors int64
	// Time is the sum of the calls' latencies.
	Time time.Duration
}

// Sub returns what was counted after earlier, leaving out whatever had no call. If
// earlier is zero or from another meter, that is all of s.
func (s Snapshot) Sub(earlier Snapshot) Snapshot {
	if s.Meter != earlier.Meter {
		return s
	}
	d := Snapshot{Meter: s.Meter, Watched: s.Watched - earlier.Watched}
	for _, m := range s.Methods {
		if i, found := slices.BinarySearchFunc(earlier.Methods, m, byName); found {
			was := earlier.Methods[i]
			m.Calls, m.Errors, m.Latency = m.Calls-was.Calls, m.Errors-was.Errors, m.Latency.Sub(was.Latency)
		}
		if m.Calls > 0 {
			d.Methods = append(d.Methods, m)
		}
	}
	before := make(map[uint64]Grain, len(earlier.Grains))
	for _, g := range earlier.Grains {
		before[g.Entry] = g
	}
	for _, g := range s.Grains {
		was := before[g.Entry]
		if g.Calls, g.Errors, g.Time = g.Calls-was.Calls, g.Errors-was.Errors, g.Time-was.Time; g.Calls > 0 {
			d.Grains = append(d.Grains, g)
		}
	}
	d.sort()
	return d
}

func byName(a, b Method) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name)) }

func (s *Snapshot) sort() {
	slices.SortFunc(s.Methods, byName)
	slices.SortFunc(s.Grains, func(a, b Grain) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.ID.Type, b.ID.Type), cmp.Compare(a.ID.Key, b.ID.Key))
	})
}
