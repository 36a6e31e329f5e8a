// Package balance decides where grains live: it runs placement strategies, keeps
// the load figures that they ask for, carries migrating grains between silos, and
// evens out the busy ones.
//
// Only a silo that hosts a type knows its strategy and its directory, so such a
// silo chooses for callers that do not.
package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/placement"
)

// Config is what a Balancer needs from one life of its silo.
type Config struct {
	Self    ident.SiloID
	Members *membership.Node
	// Owner returns the silo that holds a grain's entry in the built-in directory.
	Owner func(ident.GrainID) ident.SiloID
	// Ask reaches a peer's [Balancer.Serve].
	Ask func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error)
}

// A Balancer is the [catalog.Mover] of one life of a silo.
type Balancer struct {
	Config
	// Catalog is set once, before any use: the two need each other.
	Catalog *catalog.Catalog
	gauges  gauges
}

// HostedElsewhere reports whether another silo, which is not draining, hosts the
// grain type.
func (b *Balancer) HostedElsewhere(grainType string) bool {
	return slices.ContainsFunc(b.Members.View().Members, func(m membership.Member) bool {
		_, hosts := m.Types[grainType]
		return hosts && !m.Draining && m.ID != b.Self
	})
}

// ErrNoCandidate is the fault of a user's strategy.
var ErrNoCandidate = errors.New("the placement strategy chose a silo that is not a candidate")

func init() { fault.RegisterValue("granary/balance.ErrNoCandidate", ErrNoCandidate) }

// Choose implements [catalog.Mover].
func (b *Balancer) Choose(id ident.GrainID, wish catalog.Wish, leaving bool) (chosen ident.SiloID, err error) {
	candidates := b.candidates(id.Type, wish.Method, leaving)
	strategy := b.Catalog.Table(id.Type).Placement
	switch {
	case len(candidates) == 0 && leaving:
		return chosen, fmt.Errorf("no other silo can host %v", id)
	case len(candidates) == 0:
		return b.Self, nil // it is the type's last host
	case has(candidates, wish.Silo):
		return wish.Silo, nil
	case strategy == nil && has(candidates, b.Owner(id)):
		return b.Owner(id), nil
	case strategy == nil:
		strategy = placement.Hash
	}
	if chosen, err = choose(strategy, id, candidates); err == nil {
		b.gauges.placedOn(chosen)
	}
	return chosen, err
}

// choose runs a strategy, which may be the user's.
func choose(strategy placement.Strategy, id ident.GrainID, candidates []placement.Silo) (chosen ident.SiloID, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("%w in the placement strategy: %v", fault.ErrPanic, recovered)
		}
	}()
	if chosen = strategy(id, slices.Clone(candidates)).ID; !has(candidates, chosen) {
		return chosen, fmt.Errorf("%w: %q", ErrNoCandidate, chosen)
	}
	return chosen, nil
}

func has(candidates []placement.Silo, id ident.SiloID) bool {
	return slices.ContainsFunc(candidates, func(s placement.Silo) bool { return s.ID == id })
}

// CanHost implements [catalog.Mover].
func (b *Balancer) CanHost(ctx context.Context, grainType string, wish catalog.Wish) bool {
	can := func() bool {
		return slices.ContainsFunc(b.candidates(grainType, wish.Method, true), func(s placement.Silo) bool {
			return wish.Silo.IsZero() || s.ID == wish.Silo
		})
	}
	if can() {
		return true
	}
	_, err := b.Members.Refresh(ctx) // it may have joined a moment ago
	return err == nil && can()
}

// candidates lists the silos that can take a grain, and that have the method
// unless that is empty.
func (b *Balancer) candidates(grainType, method string, leaving bool) (silos []placement.Silo) {
	for _, m := range b.Members.View().Members {
		if _, hosts := m.Types[grainType]; !hosts || m.Draining || leaving && m.ID == b.Self || method != "" && !m.Hosts(grainType, method) {
			continue
		}
		silos = append(silos, b.candidate(&m))
	}
	return silos
}

func (b *Balancer) candidate(m *membership.Member) placement.Silo {
	id := m.ID
	return placement.Silo{ID: id, Labels: m.Labels, Local: id == b.Self, Load: func() placement.Load { return b.report(id).Load }}
}

// A request asks for one of three things.
type request struct {
	Locate *locateRequest
	Adopt  *adoptRequest
	Report bool
}

type locateRequest struct {
	Grain ident.GrainID
	Wish  catalog.Wish
}

type adoptRequest struct {
	Grain   ident.GrainID
	Bequest catalog.Bequest
}

type response struct {
	Host   ident.SiloID
	Report report
	// Failure is an encoded error.
	Failure []byte
}

// Locate asks a silo that hosts the grain's type where the grain is or, if it is
// not active, where it should go.
func (b *Balancer) Locate(ctx context.Context, via ident.SiloID, id ident.GrainID, wish catalog.Wish) (ident.SiloID, error) {
	answer, err := b.call(ctx, via, request{Locate: &locateRequest{id, wish}})
	return answer.Host, err
}

// Offer implements [catalog.Mover].
func (b *Balancer) Offer(ctx context.Context, to ident.SiloID, id ident.GrainID, bequest catalog.Bequest) (ident.SiloID, error) {
	answer, err := b.call(ctx, to, request{Adopt: &adoptRequest{id, bequest}})
	return answer.Host, err
}

func (b *Balancer) call(ctx context.Context, to ident.SiloID, r request) (answer response, err error) {
	if to == b.Self {
		answer = b.answer(ctx, r)
	} else {
		body, err := codec.Marshal(r)
		if err == nil {
			body, err = b.Ask(ctx, to, body)
		}
		if err == nil {
			answer, err = codec.Unmarshal[response](body)
		}
		if err != nil {
			return answer, err
		}
	}
	if answer.Failure != nil {
		return answer, fault.Read(answer.Failure, nil)
	}
	return answer, nil
}

// Serve answers a peer's request.
func (b *Balancer) Serve(ctx context.Context, _ ident.SiloID, body []byte) ([]byte, error) {
	r, err := codec.Unmarshal[request](body)
	if err != nil {
		return nil, err
	}
	return codec.Marshal(b.answer(ctx, r))
}

func (b *Balancer) answer(ctx context.Context, r request) (answer response) {
	var err error
	switch {
	case r.Locate != nil:
		answer.Host, err = b.Catalog.Locate(ctx, r.Locate.Grain, r.Locate.Wish)
	case r.Adopt != nil:
		answer.Host, err = b.Catalog.Adopt(ctx, r.Adopt.Grain, r.Adopt.Bequest)
	case r.Report:
		answer.Report = b.ownReport()
	}
	if err != nil {
		answer.Failure = fault.Append(nil, err, false)
	}
	return answer
}
