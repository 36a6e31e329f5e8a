package acceptance

import (
	"context"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/acceptance/oldbuild"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
)

// Unlike a crash, an eviction leaves a silo that can answer for the calls it cut short.
func TestOnlyRepeatableCallsAreRepeatedAfterAnEviction(t *testing.T) {
	encoded.run(t, setUp{}, func(t *testing.T, w *world) {
		w.Add([]granary.GrainType{}...) // to do the evicting
		evicted := w.caller.ID()
		stall := func(name string) int {
			return w.s(func(ctx context.Context, p *puppet) error {
				if p.Silo() == evicted {
					return granary.Sleep(ctx, time.Minute)
				}
				return w.note(name)
			})
		}
		plain := start(func() error { return w.puppet("a").Do(t.Context(), stall("plain")) })
		redo := start(func() error { return w.puppet("b").Redo(t.Context(), stall("repeated")) })
		w.Isolate(w.caller)
		time.Sleep(15 * time.Second)
		w.Heal()
		wantError(t, <-plain, granary.ErrUnknownOutcome, "no longer a member")
		check(t, <-redo)
		w.wantEvents(t, "repeated")
	})
}

func TestRepeatThatDoesNotRunLeavesTheOutcomeUnknown(t *testing.T) {
	for name, test := range map[string]struct {
		timeout time.Duration
		cause   error
	}{
		"it finds no silo in time": {time.Second, context.DeadlineExceeded},
		"the successor refuses it": {time.Minute, ErrEmpty},
	} {
		t.Run(name, func(t *testing.T) {
			remote.run(t, setUp{}, func(t *testing.T, w *world) {
				doomed := w.hosts[0].ID()
				w.onActivate = func(_ context.Context, p *puppet) error {
					if p.Silo() != doomed {
						return ErrEmpty
					}
					return nil
				}
				ctx, cancel := context.WithTimeout(granary.PlaceOn(t.Context(), doomed), test.timeout)
				defer cancel()
				call := start(func() error { return w.puppet("p").Redo(ctx, w.sleeping("first attempt", time.Hour)) })
				w.wantEvents(t, "first attempt begins")
				w.Kill(w.hosts[0])
				wantError(t, <-call, granary.ErrUnknownOutcome, test.cause)
			})
		})
	}
}

func TestUndecodableResultsLeaveTheOutcomeUnknown(t *testing.T) {
	// As a build would call it that takes the result of Rename for a number.
	type args struct{ Name string }
	rename := router.NewMethod[any, args, struct{ N int }](router.NewType("Profile", ident.StringKey), "Rename", router.Traits{}, nil)
	remote.run(t, setUp{more: []granary.GrainType{oldbuild.HostProfile(oldbuild.New)}}, func(t *testing.T, w *world) {
		_, err := rename.Call(t.Context(), ident.Ref{Key: "ada", Site: router.OriginOf(w.caller)}, args{"Ada"})
		wantError(t, err, granary.ErrUnknownOutcome, "its results cannot be decoded")
		wantEqual(t, "records", len(w.records(t)), 1)
	})
}
