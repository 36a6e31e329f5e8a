package router

import (
	"fmt"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/granary/granary/internal/balance"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/transport"
)

// Parts are what a silo makes anew each time that it joins its cluster.
type Parts struct {
	Scheduler *scheduler.Scheduler
	Catalog   *catalog.Catalog
	Directory interface {
		Owner(ident.GrainID) ident.SiloID
	}
	Members  *membership.Node
	Balancer *balance.Balancer
	// Transport returns the node, which cannot be started before its handlers exist.
	Transport func() *transport.Node
}

// A Life is a router's state under one silo ID.
type Life struct {
	Parts
	router *Router
	self   ident.SiloID
	// client is set if the life is no member, and has no Catalog.
	client  bool
	journal *persist.Journal
	// hosted is indexed by Type.index, and served by a method's full name.
	hosted []*hosted
	served map[string]served
	// draining turns callers from outside away from this silo's own grains.
	draining atomic.Bool
	over     atomic.Bool

	cache      *directory.Cache
	candidates *xsync.Map[string, *candidates]
	forwards   lanes
}

type hosted struct {
	*Hosting
	table *catalog.Table
	// predicates evaluates MayInterleave for calls from other silos.
	predicates lanes
	observers  []observer
}

type served struct {
	*hosted
	method AnyMethod
}

// NewLife prepares a life. It serves other silos at once, and makes the
// router's calls after [Life.Begin].
func (r *Router) NewLife(parts Parts) *Life {
	l := r.newLife(parts.Catalog.Self, parts.Catalog.Journal, parts)
	for _, hosting := range r.Hostings {
		h := &hosted{Hosting: hosting, table: parts.Catalog.Table(hosting.Type.Name), observers: r.observers(hosting)}
		for len(l.hosted) <= h.Type.index {
			l.hosted = append(l.hosted, nil)
		}
		if !r.AlwaysEncode {
			l.hosted[h.Type.index] = h
		}
		for _, m := range h.Methods {
			_ = m.plan() // so that a local call need not; Hosting.Check has reported a failure
			l.served[m.describeMethod().fullName] = served{h, m}
		}
	}
	return l
}

func (r *Router) newLife(self ident.SiloID, journal *persist.Journal, parts Parts) *Life {
	return &Life{
		Parts: parts, router: r, self: self, journal: journal, served: map[string]served{},
		cache: directory.NewCache(), candidates: xsync.NewMap[string, *candidates](),
	}
}

// Begin makes l the life that the router calls through.
func (l *Life) Begin() { l.router.life.Store(l) }

// Drain says that the silo has begun to give up its grains.
func (l *Life) Drain() { l.draining.Store(true) }

// End makes calls wait for the next life.
func (l *Life) End() {
	l.draining.Store(true)
	l.over.Store(true)
}

// The router's services. Silos of different builds share these numbers.
const (
	callService transport.Service = iota + 1
	staleService
	probeService
	translateService
	offerService
	// FirstFreeService is the lowest number that the router leaves to others.
	FirstFreeService = 16
)

// Handlers returns the services that the life offers other silos.
func (l *Life) Handlers() map[transport.Service]transport.Handler {
	return map[transport.Service]transport.Handler{
		callService: l.serveCall, staleService: l.serveStale, probeService: l.serveProbe,
		translateService: transport.Answer(l.serveTranslation), offerService: l.serveOffer,
	}
}

// mode returns the admission mode of a call, and runs the type's predicate if
// there is one to ask.
func (h *hosted) mode(s *signature, key string, args any) (mode scheduler.Mode, err error) {
	if !h.asksPredicate(s) {
		return h.fixedMode(s), nil
	}
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("%w in the MayInterleave predicate: %v", fault.ErrPanic, recovered)
		}
	}()
	if h.MayInterleave(ident.GrainID{Type: h.Type.Name, Key: key}, s.name, args) {
		return scheduler.Interleaved, nil
	}
	return s.mode, nil
}

func (h *hosted) asksPredicate(s *signature) bool {
	return h.MayInterleave != nil && h.fixedMode(s) != scheduler.Interleaved
}

func (h *hosted) fixedMode(s *signature) scheduler.Mode {
	if h.Reentrant {
		return scheduler.Interleaved
	}
	return s.mode
}
