package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/transport"
)

// ErrPending means that a grain has been told to leave its silo, and will when its
// open requests have ended.
var ErrPending = errors.New("it is waiting for its open requests")

const (
	endingTimeout = inspect.EndingPatience + promptly
	// chases is how often a grain is looked for that moves as it is acted on.
	chases = 5
)

// find is [API.Locate] for one who must be sure that an unfound grain is not active.
func (a *API) find(ctx context.Context, id granary.GrainID) (Location, error) {
	at, err := a.Locate(ctx, id, false)
	if err == nil && !at.Active && len(at.Unanswered) > 0 {
		err = fmt.Errorf("%v may be on silo %v, which did not answer: %s", at.ID(), at.Unanswered[0].Silo, at.Unanswered[0].Error)
	}
	return at, err
}

// end asks a silo to let a grain go, and reports whether it had it.
func end[Q any](ctx context.Context, a *API, silo granary.SiloID, id granary.GrainID, q inspect.Question[Q, inspect.Ending], args Q) (found bool, _ error) {
	if _, err := ask(ctx, a, silo, inspect.AskPresence, struct{}{}, promptly); err != nil {
		return false, fault.NotRun("silo %v: %w", silo, err)
	}
	ending, err := askPresent(ctx, a, silo, q, args, endingTimeout)
	_, refused := errors.AsType[*inspect.RefusalError](err)
	switch {
	case refused, errors.Is(err, transport.ErrNotSent):
		return false, fmt.Errorf("silo %v: %w", silo, err)
	case err != nil: // the silo goes on with what it was told
		return false, fault.Unknown("%v may have been told to leave silo %v: %w", id, silo, err)
	case ending.Obstacle != "":
		return true, fmt.Errorf("%v has yet to leave silo %v; %w: %s", id, silo, ErrPending, ending.Obstacle)
	}
	return ending.Found, nil
}

// Deactivate ends a grain's activation once its open requests have ended, and waits
// 5 s for that; then the error matches [ErrPending]. With force it abandons them, as
// [granary.Silo.Discard] does. The next call activates the grain again.
func (a *API) Deactivate(ctx context.Context, id granary.GrainID, force bool) (Deactivation, error) {
	done := Deactivation{Silos: []granary.SiloID{}}
	for range chases {
		at, err := a.find(ctx, id)
		if err != nil || !at.Active {
			return done, err
		}
		var failures []error
		for _, host := range at.Hosts {
			found, err := end(ctx, a, host.Silo, at.ID(), inspect.AskDeactivate, inspect.Deactivation{ID: at.ID(), Force: force})
			if failures = append(failures, err); found {
				done.Silos = append(done.Silos, host.Silo)
			}
		}
		if err := errors.Join(failures...); err != nil || len(done.Silos) > 0 {
			return done, err
		}
	}
	return done, fmt.Errorf("%v keeps moving between silos", id)
}

// Migrate moves an active grain to a silo named by ID or address, or with "" to any
// other. It waits as [API.Deactivate] does.
func (a *API) Migrate(ctx context.Context, id granary.GrainID, to string) (none Migration, err error) {
	var target granary.SiloID
	if to != "" {
		if target, err = a.MatchSilo(ctx, to); err != nil {
			return none, err
		}
	}
	for range chases {
		at, err := a.find(ctx, id)
		if err != nil {
			return none, err
		}
		if !at.Active {
			return none, notFound("%v is not active, so there is nothing to move", at.ID())
		}
		from := at.Hosts[0].Silo
		if from == target {
			return Migration{from, from}, nil
		}
		if err := a.checkTarget(at, target); err != nil {
			return none, err
		}
		found, err := end(ctx, a, from, at.ID(), inspect.AskMigrate, inspect.Migration{ID: at.ID(), To: target, View: a.cluster.View().Number})
		if err != nil {
			return none, err
		}
		if found {
			return a.arrival(ctx, at.ID(), from, target)
		}
	}
	return none, fmt.Errorf("%v keeps moving between silos", id)
}

// checkTarget says plainly what the grain's silo would refuse anyway.
func (a *API) checkTarget(at Location, target granary.SiloID) error {
	view := a.cluster.View()
	others := slices.DeleteFunc(hosts(view, at.Type), func(id granary.SiloID) bool {
		return id == at.Hosts[0].Silo || view.Member(id).Draining
	})
	switch {
	case !target.IsZero() && !slices.Contains(hosts(view, at.Type), target):
		return invalid("silo %v does not host %s", target, at.Type)
	case !target.IsZero() && !slices.Contains(others, target):
		return invalid("silo %v is draining", target)
	case len(others) == 0:
		return invalid("no other silo can take %v", at.ID())
	}
	return nil
}

// arrival finds out where a grain went. A migration that fails is a deactivation.
func (a *API) arrival(ctx context.Context, id granary.GrainID, from, target granary.SiloID) (none Migration, _ error) {
	for look := range chases { // the target may have its entry, and be about to note that
		var at Location
		pause.For(ctx, time.Duration(look)*20*time.Millisecond)
		err := ctx.Err()
		if err == nil {
			at, err = a.find(ctx, id)
		}
		if err != nil {
			return none, fault.Unknown("%v has left silo %v, but where it went is not known: %w", id, from, err)
		}
		if !at.Active {
			continue
		}
		if to := at.Hosts[0].Silo; to == target || target.IsZero() && to != from {
			return Migration{from, to}, nil
		}
		return none, fmt.Errorf("%v was deactivated, but is now active on silo %v", id, at.Hosts[0].Silo)
	}
	return none, fmt.Errorf("%v was deactivated, but is not active elsewhere; its next call activates it", id)
}

// Drain has a silo, named by ID or address, hand its grains to the others for good,
// and waits for that. It goes on if ctx ends. See [SiloStatus.SoleHostOf] first.
func (a *API) Drain(ctx context.Context, silo string) (Drained, error) {
	id, err := a.MatchSilo(ctx, silo)
	if err != nil {
		return Drained{}, err
	}
	if _, err := ask(ctx, a, id, inspect.AskDrain, struct{}{}, unlimited); err != nil {
		return Drained{}, fmt.Errorf("silo %v has not drained: %w", id, err)
	}
	return Drained{id}, nil
}
