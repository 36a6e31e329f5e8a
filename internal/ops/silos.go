package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/silo"
)

const (
	// promptly is how long a silo, or the store, may take over what needs no work.
	promptly = 2 * time.Second
	// walkTimeout bounds a silo's walk over all its grains.
	walkTimeout = 20 * time.Second
	// unlimited leaves a question to the caller's context.
	unlimited = time.Duration(1<<63 - 1)
)

// view returns the current view or, with the reason, the last known: silos can tell
// of themselves while their store is down.
func (a *API) view(ctx context.Context) (_ *membership.View, stale, err error) {
	limited, cancel := context.WithTimeout(ctx, promptly)
	defer cancel()
	view, err := a.cluster.Refresh(limited)
	if err == nil {
		return view, nil, nil
	}
	err = fmt.Errorf("reading the cluster's members: %w", err)
	if view = a.cluster.View(); ctx.Err() != nil || errors.Is(err, granary.ErrStopped) || len(view.Members) == 0 {
		return nil, nil, err
	}
	return view, err, nil
}

// hosts lists the members that host a grain type, or all of them for "".
func hosts(view *membership.View, grainType string) (silos []granary.SiloID) {
	for _, m := range view.Members {
		if _, ok := m.Types[grainType]; ok || grainType == "" {
			silos = append(silos, m.ID)
		}
	}
	return silos
}

// hostedTypes lists, sorted, the types that operators are shown.
func hostedTypes(members ...membership.Member) []string {
	names := []string{}
	for _, m := range members {
		for name := range m.Types {
			if name != silo.HealthType {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// matchHosted is [API.MatchType], and needs no store for a type that a silo hosts.
func (a *API) matchHosted(ctx context.Context, view *membership.View, given string) (string, error) {
	if slices.Contains(hostedTypes(view.Members...), given) {
		return given, nil
	}
	return a.MatchType(ctx, given)
}

// MatchSilo returns the member that an ID or an address names.
func (a *API) MatchSilo(ctx context.Context, given string) (granary.SiloID, error) {
	view, _, err := a.view(ctx)
	if err != nil {
		return granary.SiloID{}, err
	}
	return matchSilo(view, given)
}

func matchSilo(view *membership.View, given string) (none granary.SiloID, _ error) {
	name := strings.TrimSpace(given)
	var all []string
	var found []granary.SiloID
	for _, m := range view.Members {
		if all = append(all, m.ID.String()); strings.EqualFold(name, m.ID.String()) || strings.EqualFold(name, m.ID.Addr()) {
			found = append(found, m.ID)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1: // a silo has restarted, and its last life has yet to be evicted
		return none, invalid("%d silos have the address %s; name one by its ID: %s", len(found), ident.Printable(name), listNames(all))
	case len(all) == 0:
		return none, notFound("there is no silo %s, nor any other", ident.Printable(given))
	}
	return none, notFound("there is no silo %s; choose from: %s", ident.Printable(given), listNames(all))
}

func (a *API) reach(ctx context.Context, to granary.SiloID, body []byte) ([]byte, error) {
	return a.cluster.Ask(ctx, to, silo.InspectService, body)
}

// ask puts a question to one silo. Only one that answers promptly is given longer.
func ask[Q, A any](ctx context.Context, a *API, to granary.SiloID, q inspect.Question[Q, A], args Q, patience time.Duration) (answer A, err error) {
	if patience > promptly {
		if _, err := ask(ctx, a, to, inspect.AskPresence, struct{}{}, promptly); err != nil {
			return answer, err
		}
	}
	return askPresent(ctx, a, to, q, args, patience)
}

// askPresent is [ask] for a silo that has just answered.
func askPresent[Q, A any](ctx context.Context, a *API, to granary.SiloID, q inspect.Question[Q, A], args Q, patience time.Duration) (answer A, err error) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err = q.Of(limited, a.reach, to, args)
	if refusal, ok := errors.AsType[*inspect.RefusalError](err); ok && refusal.Invalid {
		return answer, invalid("%w", err)
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("no answer in %v", patience)
	}
	return answer, err
}

// An answered is one silo's answer.
type answered[A any] struct {
	silo   granary.SiloID
	answer A
}

// askAll asks the silos at once, and keeps their order. It fails only if ctx ends
// or the question is invalid.
func askAll[Q, A any](ctx context.Context, a *API, silos []granary.SiloID, q inspect.Question[Q, A], args func(granary.SiloID) Q, patience time.Duration) (answers []answered[A], _ []Unanswered, _ error) {
	all, errs := make([]A, len(silos)), make([]error, len(silos))
	var asking sync.WaitGroup
	for i, id := range silos {
		asking.Go(func() { all[i], errs[i] = ask(ctx, a, id, q, args(id), patience) })
	}
	asking.Wait()
	unanswered := []Unanswered{}
	for i, err := range errs {
		switch {
		case err == nil:
			answers = append(answers, answered[A]{silos[i], all[i]})
		case ctx.Err() != nil:
			return nil, nil, ctx.Err()
		case errors.Is(err, ErrInvalid):
			return nil, nil, err
		default:
			unanswered = append(unanswered, Unanswered{silos[i], err.Error()})
		}
	}
	return answers, unanswered, nil
}

// same gives every silo the same arguments.
func same[Q any](args Q) func(granary.SiloID) Q { return func(granary.SiloID) Q { return args } }

var noArguments = same(struct{}{})

// Addresses lists those of the members in the last known view.
func (a *API) Addresses() (addresses []string) {
	for _, m := range a.cluster.View().Members {
		addresses = append(addresses, m.ID.Addr())
	}
	return addresses
}
