package meter

import (
	"strings"
	"time"

	"github.com/granary/granary/internal/ident"
)

const (
	// MaxGrains bounds the grains of one meter.
	MaxGrains = 256
	// Heat halves this often, so that grains which were hot make room.
	halfLife = 2 * time.Second
	// callHeat is what a call adds beside its latency, so that the table keeps both
	// the grains that are called often and those that are slow.
	callHeat = time.Millisecond
)

// hotGrains is a Space-Saving table: a newcomer takes the place of the coldest
// entry and inherits its heat. So any grain with over 1/MaxGrains of the heat stays.
type hotGrains struct {
	index map[ident.GrainID]int
	// heat is apart from grains, for the search for the coldest.
	heat    []time.Duration
	grains  []Grain
	entries uint64
	cooled  time.Duration
}

func (h *hotGrains) record(id ident.GrainID, now, took time.Duration, weight int64, failed bool) {
	if halvings := int64((now - h.cooled) / halfLife); halvings > 0 {
		h.cooled = now.Truncate(halfLife)
		for i := range h.heat {
			h.heat[i] >>= halvings
		}
	}
	i, known := h.index[id]
	if !known {
		i = h.admit(id)
	}
	h.heat[i] += time.Duration(weight) * (callHeat + took)
	if !known {
		// Among a million cold grains some are always sampled, and would each pass for
		// thousands of calls. One sample proves only one.
		weight = 1
	}
	g := &h.grains[i]
	g.Calls += weight
	g.Time += time.Duration(weight) * took
	if failed {
		g.Errors += weight
	}
}

func (h *hotGrains) admit(id ident.GrainID) (i int) {
	if h.index == nil {
		h.index = map[ident.GrainID]int{}
	}
	if i = len(h.grains); i < MaxGrains {
		h.heat, h.grains = append(h.heat, 0), append(h.grains, Grain{})
	} else {
		i = 0
		for j, heat := range h.heat {
			if heat < h.heat[i] {
				i = j
			}
		}
		delete(h.index, h.grains[i].ID)
	}
	h.entries++
	kept := ident.GrainID{Type: id.Type, Key: strings.Clone(id.Key)}
	h.index[kept], h.grains[i] = i, Grain{ID: kept, Entry: h.entries}
	return i
}

func (h *hotGrains) list() []Grain { return append([]Grain(nil), h.grains...) }
