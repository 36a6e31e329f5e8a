package directory

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// Owners knows which silo holds each entry, for one who holds none. Its zero value
// is ready to use.
type Owners struct{ ring atomic.Pointer[ring] }

// OnView adopts a view.
func (o *Owners) OnView(v *membership.View) { o.ring.Store(new(newRing(v.Members))) }

// Owner answers as [Directory.Owner] does in the same view.
func (o *Owners) Owner(id ident.GrainID) ident.SiloID {
	if r := o.ring.Load(); r != nil {
		return r.owner(ident.Hash(id))
	}
	return ident.SiloID{}
}

// Ranges returns the first and last position of each range that a silo owns.
func (o *Owners) Ranges(silo ident.SiloID) (ranges [][2]uint64) {
	if r := o.ring.Load(); r != nil {
		for _, s := range r.territory(silo) {
			ranges = append(ranges, [2]uint64{s.First, s.Last})
		}
	}
	return ranges
}
