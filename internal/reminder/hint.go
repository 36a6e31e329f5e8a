package reminder

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// A Hint tells a grain that the named reminder is due.
type Hint struct {
	Name string
	// MoveTo, if set, is where the grain is to go should it have no OnReminder.
	MoveTo ident.SiloID
}

// An Answer says what came of a [Hint].
type Answer struct {
	Ticked bool
	// Unfit is set if the tick is due but the grain has no OnReminder on this Silo.
	Unfit string
	Silo  ident.SiloID
}

// A host is a silo's build of one grain type.
type host struct {
	silo      ident.SiloID
	grainType string
}

// hint offers a tick to its grain. Only an activation shows whether a build has
// OnReminder, so a grain without it is moved from host to host. Those that lack it are
// remembered: where all do, grains stay in place.
func (s *Service) hint(ctx context.Context, i id) (ticked bool, err error) {
	// The router would find this out too, but by reading the membership each time.
	members := s.View().Members
	if !slices.ContainsFunc(members, func(m membership.Member) bool { return m.Hosts(i.grain.Type, s.Method) }) {
		return false, fmt.Errorf("no silo hosts the grain type %s", i.grain.Type)
	}
	h := Hint{Name: i.name}
	// A host can take two hints, since it may be chosen again while the grain is on its
	// way there and it is not yet known to be unfit.
	for hintsLeft := 2 * len(members); ; hintsLeft-- {
		answer, err := s.Hint(ctx, i.grain, h)
		if err != nil || answer.Unfit == "" {
			return answer.Ticked, err
		}
		other := s.otherHost(members, host{answer.Silo, i.grain.Type})
		if other.IsZero() || hintsLeft == 0 {
			return false, errors.New(answer.Unfit)
		}
		h.MoveTo = other
	}
}

// otherHost notes a host as unfit, and returns one that is not known to be, or zero.
func (s *Service) otherHost(members []membership.Member, unfit host) ident.SiloID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unfit[unfit] = true
	for _, n := range rand.Perm(len(members)) {
		if m := members[n]; !m.Draining && m.Hosts(unfit.grainType, s.Method) && !s.unfit[host{m.ID, unfit.grainType}] {
			return m.ID
		}
	}
	return ident.SiloID{}
}

func (s *Service) forgetUnfit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.unfit)
}
