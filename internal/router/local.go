package router

import (
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// direct returns the grain's type if a call to a grain of it on this silo can be
// made as a function call.
func (l *Life) direct(s *signature, depth int) *hosted {
	if i := s.grainType.index; i < len(l.hosted) && !s.OneWay && (depth > 0 || !l.draining.Load()) {
		return l.hosted[i]
	}
	return nil
}

// place returns where to send a call whose grain was not found here or, if that
// is here and h is not nil, the grain's slot. It never waits.
func (l *Life) place(out *scheduler.Outgoing, h *hosted, s *signature, key string) (slot *catalog.Slot, a aim, err error) {
	if len(key) > ident.MaxKeyBytes {
		if err = s.grainType.Key.Check(key); err != nil {
			return nil, a, err
		}
	}
	if a = l.aim(out.Context, s, key, out.Depth, false); a.silo == l.self && a.claim == seen && h != nil {
		l.cache.Forget(ident.GrainID{Type: s.grainType.Name, Key: key}, l.self)
		a = l.aim(out.Context, s, key, out.Depth, false)
	}
	if h != nil && a.silo == l.self {
		slot = h.table.Ensure(key, s.arrival(a.claim)) // registering doubles as the look-up
	}
	return slot, a, nil
}
