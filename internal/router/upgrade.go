package router

import (
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A missingMethod is one that only other builds have. A call of it moves its grain
// to a silo that has the method, and follows like any call that was waiting.
type missingMethod struct{ signature }

// lacking stands in for the method that a call names, if this silo hosts its type.
func (l *Life) lacking(h header) (served, bool) {
	grainType, method := h.names()
	i := slices.IndexFunc(l.router.Hostings, func(h *Hosting) bool { return h.Type.Name == grainType })
	if i < 0 || l.router.Hostings[i].Workers > 0 {
		return served{}, false
	}
	// Its options are left out, so that no predicate is asked about it.
	t := l.router.Hostings[i].Type
	return served{
		&hosted{Hosting: &Hosting{Type: t}, table: l.Catalog.Table(grainType)},
		&missingMethod{newSignature(t, method, Traits{}, scheduler.Exclusive)},
	}, true
}

func (m *missingMethod) describeMethod() *signature { return &m.signature }

func (*missingMethod) plan() error { return nil }

func (*missingMethod) decodeArgs([]byte, ident.Site) (any, error) { return nil, scheduler.ErrClosed }

// serve is reached if the move failed. The caller looks again, and finds out if no
// silo has the method any more.
func (*missingMethod) serve(in *inbound) {
	in.request.Exit()
	in.Reject(scheduler.ErrClosed)
}
