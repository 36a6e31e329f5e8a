package router

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// An aim is where to send a call. It is only ever a guess: the silo that gets
// the call registers the grain or names the winner.
type aim struct {
	// silo is zero if there is no guess yet.
	silo  ident.SiloID
	claim claim
	// known says that a one-way call can go there without asking first.
	known bool
}

// A claim tells a silo what to do with a call for a grain that it does not have.
type claim uint8

const (
	// unplaced has it run the type's strategy, or else activate the grain.
	unplaced claim = iota
	// placed has it activate the grain.
	placed
	// seen has it send the caller back, who only remembered the grain there.
	seen
)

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
	hint := hintOf(ctx)
	if len(silos) == 0 || !fresh && !hint.IsZero() && c.view.Member(hint) == nil {
		return aim{}
	}
	id := ident.GrainID{Type: s.grainType.Name, Key: key}
	if c.stateless {
		for _, preferred := range [...]ident.SiloID{hint, l.self} {
			if slices.Contains(silos, preferred) {
				return aim{silo: preferred, known: true}
			}
		}
		return aim{silo: silos[rand.N(len(silos))], known: true}
	}
	if s.OneWay && c.own != nil && c.own.table.Find(key) != nil {
		return aim{silo: l.self, known: true}
	}
	if cached, ok := l.cache.Get(id); ok && slices.Contains(silos, cached) {
		switch {
		case !s.OneWay:
			return aim{silo: cached, claim: seen}
		case hint.IsZero() || hint == cached: // sent back, it could be overtaken
			return aim{silo: cached, claim: placed, known: true}
		}
	}
	if slices.Contains(silos, hint) {
		return aim{silo: hint, claim: placed}
	}
	// A strategy is run by the silo that a call first comes to, and so by its
	// caller's where that can.
	if c.own != nil && c.own.Placement != nil && slices.Contains(silos, l.self) {
		return aim{silo: l.self}
	}
	if owner := l.Directory.Owner(id); slices.Contains(silos, owner) {
		return aim{silo: owner, claim: unplaced}
	}
	return aim{silo: silos[ident.Rendezvous(id, len(silos), func(i int) ident.SiloID { return silos[i] })]}
}

func hintOf(ctx context.Context) ident.SiloID {
	hint, _ := ctx.Value(hintKey{}).(ident.SiloID)
	return hint
}

// redirect learns that a grain is not on the silo that was tried.
func (l *Life) redirect(id ident.GrainID, tried, to ident.SiloID) aim {
	if to.IsZero() {
		l.cache.Forget(id, tried)
	} else {
		l.cache.Put(id, to)
	}
	return aim{silo: to, claim: placed, known: true}
}

// candidates are the silos that have one method, as of one view.
type candidates struct {
	view             *membership.View
	active, draining []ident.SiloID
	stateless        bool
	// everHosted is set if any silo had the method, in this view or one used before.
	everHosted bool
	// own is nil unless this silo has the method.
	own *hosted
}

func (l *Life) candidatesFor(s *signature) *candidates {
	view := l.Members.View()
	last, ok := l.candidates.Load(s.fullName)
	if ok && last.view == view {
		return last
	}
	c := &candidates{view: view, own: l.served[s.fullName].hosted}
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
	c.everHosted = len(c.active)+len(c.draining) > 0 || ok && last.everHosted
	l.candidates.Store(s.fullName, c)
	return c
}

// whyNoCandidate explains why no silo of the view can take a call.
func whyNoCandidate(view *membership.View, s *signature) error {
	name := s.grainType.Name
	cause := fmt.Errorf("no silo hosts the grain type %s; start one that has it in Config.Grains", name)
	if strings.HasPrefix(name, builtinPrefix) {
		cause = fmt.Errorf("no silo hosts the grain type %s; add collections.Grains() to Config.Grains", name)
	}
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
