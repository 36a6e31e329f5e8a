package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A Registry decides which silo may activate a grain. The methods are those of
// the built-in [directory.Directory].
type Registry interface {
	Lookup(ctx context.Context, id ident.GrainID) (ident.SiloID, error)
	Register(ctx context.Context, id ident.GrainID, c *directory.Claim) (host ident.SiloID, err error)
	Unregister(id ident.GrainID, c *directory.Claim)
	Bequeath(id ident.GrainID, c *directory.Claim) directory.Token
	Inherit(ctx context.Context, id ident.GrainID, c *directory.Claim, from directory.Token) (host ident.SiloID, direct bool, err error)
}

// Locate returns the silo where a grain is active or, if it is not, where it
// should activate.
func (c *Catalog) Locate(ctx context.Context, id ident.GrainID, wish Wish) (ident.SiloID, error) {
	t := c.Table(id.Type)
	if t == nil {
		return ident.SiloID{}, fmt.Errorf("silo %v does not host that grain type", c.Self)
	}
	host, err := t.Registry.Lookup(ctx, id)
	if err != nil {
		return host, fmt.Errorf("looking it up in the directory: %w", err)
	}
	if host.IsZero() {
		return c.Mover.Choose(id, wish, false)
	}
	return host, nil
}

// register entitles the slot to run its grain. It returns the memory that the
// grain has brought along, or what its waiting calls are to be told instead.
func (a *Activation) register() (memory map[string][]byte, refusal error) {
	s, c := a.slot, a.catalog()
	select {
	case <-c.opened:
	default:
		select {
		case <-c.opened:
		case <-c.life.Done():
			return nil, scheduler.ErrClosed
		}
	}
	if s.table().Workers > 0 || s.registered.Load() {
		return nil, nil
	}
	host, arrival := c.Self, s.arrival.Swap(nil)
	var err error
	if arrival != nil && !arrival.Placed && s.table().Placement != nil {
		host, err = c.Locate(c.life, s.ID(), Wish{Method: arrival.Method})
	}
	switch {
	case err != nil:
		s.arrival.Store(arrival)
		return nil, a.failed(err)
	case host != c.Self:
	case arrival == nil || arrival.bequest == nil:
		host, err = s.table().Registry.Register(c.life, s.ID(), &s.claim)
	default:
		host, memory, err = a.inherit(arrival)
	}
	if err != nil {
		return nil, a.failed(fmt.Errorf("registering in the directory: %w", err))
	}
	if host != c.Self {
		s.failure.Store(nil)
		return nil, Moved{host}
	}
	s.registered.Store(true)
	return memory, nil
}

var errIndirect = errors.New("the directory cannot tell that no other activation ran in between")

func (a *Activation) inherit(arrival *Arrival) (host ident.SiloID, memory map[string][]byte, err error) {
	s := a.slot
	host, direct, err := s.table().Registry.Inherit(a.catalog().life, s.ID(), &s.claim, arrival.bequest.Entry)
	if err != nil {
		return host, nil, err
	}
	arrival.host <- host
	if !direct && len(arrival.bequest.Memory) > 0 {
		a.lostMemory(errIndirect)
		return host, nil, nil
	}
	return host, arrival.bequest.Memory, nil
}
