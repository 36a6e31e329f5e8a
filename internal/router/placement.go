package router

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// An aim is where to send a call. It is only ever a guess: the silo that gets
// the call registers the grain or names the winner.
type aim struct {
	// silo is zero if there is no guess yet.
	silo ident.SiloID
	// lookUp says that the directory should be asked first.
	lookUp bool
}

type hintKey struct{}

// PlaceOn returns a context whose calls activate their grains on silo, if it can
// host them.
func PlaceOn(ctx context.Context, silo ident.SiloID) context.Context {
	return context.WithValue(ctx, hintKey{}, silo)
}

// aim guesses without waiting. By default a grain lives on the silo that holds
// its directory entry, so that a first call needs one round trip and no cache.
//
// It has no guess if no silo can take the call, or if the view is not known to
// be fresh and lacks the hinted silo, which may have joined a moment ago.
func (l *Life) aim(ctx context.Context, s *signature, key string, depth int, fresh bool) aim {
	c := l.candidatesFor(s)
	silos := c.active
	if len(silos) == 0 && depth > 0 {
		silos = c.draining // the last host of a type serves grains to the end
	}
	hint, _ := ctx.Value(hintKey{}).(ident.SiloID)
	if len(silos) == 0 || !fresh && !hint.IsZero() && c.view.Member(hint) == nil {
		return aim{}
	}
	id := ident.GrainID{Type: s.grainType.Name, Key: key}
	if c.stateless {
		for _, preferred := range [...]ident.SiloID{hint, l.self} {
			if slices.Contains(silos, preferred) {
				return aim{silo: preferred}
			}
		}
		return aim{silo: silos[rand.N(len(silos))]}
	}
	if s.OneWay {
		if h, ok := l.served[s.fullName]; ok && h.table.Find(key) != nil {
			return aim{silo: l.self}
		}
	}
	if cached, ok := l.cache.Get(id); ok && slices.Contains(silos, cached) {
		return aim{silo: cached}
	}
	// A one-way call that is forwarded could be overtaken by the next.
	if slices.Contains(silos, hint) {
		return aim{hint, s.OneWay}
	}
	if owner := l.Directory.Owner(id); slices.Contains(silos, owner) {
		return aim{owner, s.OneWay}
	}
	return aim{rendezvous(id, silos), true}
}

// rendezvous picks the silo that every caller with the same candidates picks.
func rendezvous(id ident.GrainID, silos []ident.SiloID) (best ident.SiloID) {
	var highest uint64
	hash := id.Hash()
	for _, silo := range silos {
		const odd = 0x9e3779b97f4a7c15
		score := (xxhash.Sum64String(silo.String()) ^ hash) * odd
		if score = (score ^ score>>32) * odd; score >= highest {
			best, highest = silo, score
		}
	}
	return best
}

// redirect learns that a grain is not on the silo that was tried.
func (l *Life) redirect(id ident.GrainID, tried, to ident.SiloID) aim {
	if to.IsZero() {
		l.cache.Forget(id, tried)
	} else {
		l.cache.Put(id, to)
	}
	return aim{silo: to}
}

// candidates are the silos that have one method, as of one view.
type candidates struct {
	view             *membership.View
	active, draining []ident.SiloID
	stateless        bool
}

func (l *Life) candidatesFor(s *signature) *candidates {
	view := l.Members.View()
	if c, ok := l.candidates.Load(s.fullName); ok && c.view == view {
		return c
	}
	c := &candidates{view: view}
	for _, m := range view.Members {
		switch {
		case !m.Hosts(s.grainType.Name, s.name):
			continue
		case m.Draining:
			c.draining = append(c.draining, m.ID)
		default:
			c.active = append(c.active, m.ID)
		}
		c.stateless = c.stateless || m.Hosts(s.grainType.Name, statelessMark)
	}
	l.candidates.Store(s.fullName, c)
	return c
}

// whyNoCandidate explains why no silo of the view can take a call.
func whyNoCandidate(view *membership.View, s *signature) error {
	name := s.grainType.Name
	cause := fmt.Errorf("no silo hosts the grain type %s; add it to Config.Grains", name)
	for _, m := range view.Members {
		if m.Hosts(name, s.name) {
			return fmt.Errorf("every silo that hosts %s is stopping: %w", name, fault.ErrStopped)
		}
		if _, ok := m.Types[name]; ok {
			cause = fmt.Errorf("no silo that hosts %s has the method %s", name, s.name)
		}
	}
	return cause
}

// HostedElsewhere reports whether a silo other than self, which is not
// draining, hosts the grain type.
func HostedElsewhere(view *membership.View, self ident.SiloID, grainType string) bool {
	return slices.ContainsFunc(view.Members, func(m membership.Member) bool {
		_, hosts := m.Types[grainType]
		return hosts && !m.Draining && m.ID != self
	})
}
