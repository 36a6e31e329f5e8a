package external

import (
	"context"
	"fmt"
	"sync"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/ident"
)

// liveHost returns the silo that an entry names, or the zero ID if it is dead.
//
// A silo that is missing from this silo's view may have joined since. But it
// joined before it wrote the entry, so if a view that is read after the entry
// lacks it too, it has left.
func (r *Registry) liveHost(ctx context.Context, held public.Entry) (ident.SiloID, error) {
	host, err := ident.ParseSiloID(held.Silo)
	if err != nil || host.IsZero() || r.dead.has(host) {
		return ident.SiloID{}, err
	}
	if v := r.cfg.View(); v != nil && v.Member(host) != nil {
		return host, nil
	}
	v, err := r.cfg.Refresh(ctx)
	if err != nil {
		return ident.SiloID{}, fmt.Errorf("finding out whether silo %s is alive: %w", ident.Printable(held.Silo), err)
	}
	if v.Member(host) != nil {
		return host, nil
	}
	r.dead.add(host)
	return ident.SiloID{}, nil
}

const maxDead = 4096

// A graveyard remembers dead silos. Forgetting one costs a read of the view.
type graveyard struct {
	mu    sync.Mutex
	silos map[ident.SiloID]bool
}

func (g *graveyard) has(silo ident.SiloID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.silos[silo]
}

func (g *graveyard) add(silo ident.SiloID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.silos == nil || len(g.silos) == maxDead {
		g.silos = make(map[ident.SiloID]bool)
	}
	g.silos[silo] = true
}
