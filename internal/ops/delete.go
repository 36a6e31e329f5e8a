package ops

import (
	"context"
	"errors"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/erase"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

// Delete removes a grain's states, index entries and reminders: through its silo as
// [granary.Delete] does or, if no member hosts its type, in the store itself.
// If every member has crashed, perhaps over this very grain, it evicts them first.
//
// A silo that starts during the latter may load the grain just before it goes, and
// would serve and write back what it remembers. But it joins the view before it
// loads. So the deletion is repeated until the view has stood still across it, or
// can be made through a silo.
func (a *API) Delete(ctx context.Context, id granary.GrainID) (done Deletion, err error) {
	if id.Type, err = a.MatchType(ctx, id.Type); err != nil {
		return done, err
	}
	switch {
	case strings.HasPrefix(id.Type, "granary:") || ident.CheckName(id.Type) != nil:
		return done, invalid("the type %s is Granary's own", ident.Printable(id.Type))
	case len(id.Key) > ident.MaxKeyTextBytes:
		return done, invalid("the key has %d bytes; the limit is %d", len(id.Key), ident.MaxKeyTextBytes)
	}
	if err := a.evictIfAllCrashed(ctx, id.Type); err != nil {
		return done, fault.NotRun("deleting %v: no silo answers: %w", id, err)
	}
	erased, erasedIn := false, uint64(0)
	for {
		view, err := a.cluster.Refresh(ctx)
		var found bool
		switch {
		case err != nil && erased:
			return done, fault.Unknown("%v is gone from the store, but a silo that started meanwhile may remember it; delete it again: %w", id, err)
		case err != nil:
			return done, fault.NotRun("deleting %v: reading the cluster's members: %w", id, err)
		case len(hosts(view, id.Type)) > 0:
			found, err = granary.Delete(ctx, a.caller, id)
			if err != nil && erased {
				err = fault.Unknown("%v is gone from the store, but a silo that started meanwhile may remember it; delete it again: %v", id, err.Error())
			}
			return Deletion{done.Found || found}, err
		case erased && view.Number == erasedIn:
			return done, nil
		}
		if found, err = erase.Unhosted(ctx, a.cluster.Store.Data(), a.cluster.Name, id); err != nil {
			if erased || !errors.Is(err, fault.ErrNotRun) { // a commit has landed, or may have
				err = fault.Unknown("%w", err)
			}
			return done, err
		}
		done.Found, erased, erasedIn = done.Found || found, true, view.Number
	}
}
