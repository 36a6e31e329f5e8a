// Package placement holds strategies for choosing the silo on which a grain
// activates. Give one to granary.Placement, or write your own.
package placement

import (
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/internal/ident"
)

// GrainID is the same type as granary.GrainID.
type GrainID = ident.GrainID

// SiloID is the same type as granary.SiloID.
type SiloID = ident.SiloID

// A Strategy picks the silo for a grain that is not active. There is always at
// least one candidate; each hosts the grain's type and the method being called,
// and is not draining. A Strategy must be safe for concurrent use, and must not
// change the candidates.
type Strategy func(grain GrainID, candidates []Silo) Silo

// A Silo is a candidate.
type Silo struct {
	ID     SiloID
	Labels map[string]string
	// Local marks the silo that is choosing, which is the caller's if that hosts
	// the grain's type.
	Local bool
	// Load returns the silo's figures, or zeros if it does not answer. When they
	// are over a second old it asks the silo, so look at few candidates.
	Load func() Load
}

// Load says how busy a silo is.
type Load struct {
	// Activations includes those that the choosing silo has sent there since it
	// last asked.
	Activations  int
	WaitingCalls int
	// CPU is the recent number of goroutines that wanted a core, for each core.
	// Above 1, some had to wait.
	CPU float64
	// Memory is the live heap as a share of the size at which grains are shed, and
	// about 0 if the process has no memory limit.
	Memory float64
}

// Random picks any candidate.
func Random(_ GrainID, candidates []Silo) Silo { return candidates[rand.N(len(candidates))] }

// PreferLocal picks the caller's silo if it can, and otherwise any.
func PreferLocal(grain GrainID, candidates []Silo) Silo {
	return Random(grain, prefer(candidates, func(s Silo) bool { return s.Local }))
}

// Hash picks the same silo for a grain for as long as that silo is a candidate
// and no new one outranks it. A change of members moves only its own share.
func Hash(grain GrainID, candidates []Silo) Silo {
	return candidates[ident.Rendezvous(grain, len(candidates), func(i int) SiloID { return candidates[i].ID })]
}

// FewestActivations picks the emptier of two random candidates. Looking at all
// of them would send every chooser to the same one.
func FewestActivations(_ GrainID, candidates []Silo) Silo {
	return betterOfTwo(candidates, func(a, b Load) bool { return a.Activations < b.Activations })
}

// LeastLoaded picks, of two random candidates, the one with more CPU and memory
// to spare or, if they are about alike, the emptier.
func LeastLoaded(_ GrainID, candidates []Silo) Silo {
	return betterOfTwo(candidates, func(a, b Load) bool {
		// The figures are noisy, so only a wide gap counts.
		x, y := max(a.CPU, a.Memory), max(b.CPU, b.Memory)
		if max(x, y) > 2*min(x, y)+0.2 {
			return x < y
		}
		return a.Activations+a.WaitingCalls < b.Activations+b.WaitingCalls
	})
}

func betterOfTwo(candidates []Silo, better func(a, b Load) bool) Silo {
	n := len(candidates)
	if n == 1 {
		return candidates[0]
	}
	i := rand.N(n)
	a, b := candidates[i], candidates[(i+1+rand.N(n-1))%n]
	if better(b.Load(), a.Load()) {
		return b
	}
	return a
}

// PreferLabel narrows the candidates to those whose label has the value, if there
// are any, and lets then choose.
func PreferLabel(label, value string, then Strategy) Strategy {
	return func(grain GrainID, candidates []Silo) Silo {
		return then(grain, prefer(candidates, func(s Silo) bool { return s.Labels[label] == value }))
	}
}

// Near narrows the candidates to those that share the local silo's value of a
// label, such as "zone", and lets then choose. If the local silo is no candidate,
// then chooses among them all.
func Near(label string, then Strategy) Strategy {
	return func(grain GrainID, candidates []Silo) Silo {
		if local := slices.IndexFunc(candidates, func(s Silo) bool { return s.Local }); local >= 0 {
			return PreferLabel(label, candidates[local].Labels[label], then)(grain, candidates)
		}
		return then(grain, candidates)
	}
}

func prefer(candidates []Silo, preferred func(Silo) bool) []Silo {
	var some []Silo
	for _, s := range candidates {
		if preferred(s) {
			some = append(some, s)
		}
	}
	if some == nil {
		return candidates
	}
	return some
}
