package ops

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/transport"
)

// silenceMax is how much longer than its lease a silo may be silent whose port is not
// known to be closed: it may only be saturated.
const silenceMax = 10 * time.Second

// evictIfAllCrashed evicts the members if one hosts a grain type and all are dead,
// which leaves no silo to do so. It changes nothing if any answers or heartbeats.
func (a *API) evictIfAllCrashed(ctx context.Context, grainType string) error {
	view, err := a.cluster.Refresh(ctx)
	if err != nil || len(hosts(view, grainType)) == 0 {
		return nil // the caller reads the view again
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan error, len(view.Members))
	for _, m := range view.Members {
		go func() {
			_, err := ask(asking, a, m.ID, inspect.AskPresence, struct{}{}, promptly)
			answers <- err
		}()
	}
	var patience time.Duration
	for range view.Members {
		if err := <-answers; err == nil {
			return nil
		} else if !errors.Is(err, transport.ErrGone) {
			patience = silenceMax
		}
	}
	stopped, err := membership.ConfirmStopped(ctx, a.cluster.Store.Control(), a.cluster.Name)
	if err == nil && !pause.For(ctx, patience) {
		err = ctx.Err()
	}
	if err == nil { // on the condition that no heartbeat has moved since
		err = stopped.Evict(ctx, func(ctx context.Context, id granary.SiloID) error {
			return persist.Fence(ctx, a.cluster.Store.Data(), a.cluster.Name, id)
		})
	}
	if errors.Is(err, membership.ErrRunning) {
		return nil
	}
	return err
}
