package ops

import (
	"context"
	"errors"

	"github.com/granary/granary"
)

// Status reads the view and asks each member about itself.
func (a *API) Status(context.Context) (Status, error) { return Status{}, errors.ErrUnsupported }

// A Reading is the silos' call counters at one moment.
type Reading struct{}

// Meters reads the counters, and keeps them counting for a while.
func (a *API) Meters(context.Context) (Reading, error) { return Reading{}, errors.ErrUnsupported }

// Since returns what happened after an earlier reading, which may be the zero one.
// Silos may have come, gone and restarted in between.
func (r Reading) Since(Reading) Activity { return Activity{} }

// Stuck lists the requests that have been open for long, and recent deadlocks.
func (a *API) Stuck(context.Context, StuckQuery) (Stuck, error) {
	return Stuck{}, errors.ErrUnsupported
}

// Grains lists active grains.
func (a *API) Grains(context.Context, GrainQuery) (GrainPage, error) {
	return GrainPage{}, errors.ErrUnsupported
}

// Locate finds a grain without activating it.
func (a *API) Locate(_ context.Context, _ granary.GrainID, stacks bool) (Location, error) {
	return Location{}, errors.ErrUnsupported
}

// Deactivate ends a grain's activation, and waits for that.
func (a *API) Deactivate(_ context.Context, _ granary.GrainID, force bool) (Deactivation, error) {
	return Deactivation{}, errors.ErrUnsupported
}

// Migrate moves an active grain to a silo named by ID or address, or with "" to any other.
func (a *API) Migrate(_ context.Context, _ granary.GrainID, to string) (Migration, error) {
	return Migration{}, errors.ErrUnsupported
}

// Delete removes all that the store holds of a grain.
func (a *API) Delete(context.Context, granary.GrainID) (Deletion, error) {
	return Deletion{}, errors.ErrUnsupported
}

// Drain has a silo, named by ID or address, hand its grains to the others, and waits for that.
func (a *API) Drain(_ context.Context, silo string) (Drained, error) {
	return Drained{}, errors.ErrUnsupported
}

// Audit compares activations with the directory.
func (a *API) Audit(context.Context) (Audit, error) { return Audit{}, errors.ErrUnsupported }
