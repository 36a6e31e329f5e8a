package operations

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/inspect"
)

// forge registers a till for a silo behind its back, and returns what undoes that.
func (w *world) forge(silo int, key string) (withdraw func()) {
	registry, claim := w.PartsOf(w.Silo(silo)).Catalog().Table("Till").Registry, new(directory.Claim)
	must(registry.Register(w.t.Context(), tillID(key), claim))
	return func() { registry.Unregister(tillID(key), claim) }
}

func TestAuditFindsPlantedFaults(t *testing.T) {
	run(t, 3, func(t *testing.T, w *world) {
		ctx := t.Context()
		for i := range 1700 { // more than one piece for each silo
			w.on(i%3, fmt.Sprint(i))
		}
		audit := must(w.api.Audit(ctx))
		want(t, "a sound cluster", fmt.Sprint(audit.Silos, audit.Activations, audit.Entries, audit.Findings), "3 1700 1700 []")

		w.forge(1, "ghost")
		w.forge(0, "0")() // replaces the entry, and removes it
		w.forge(0, "3")()
		time.Sleep(time.Second)
		check(t, GetTill(w.Silo(1), "3").Peek(granary.PlaceOn(ctx, w.Silo(1).ID())))
		var found []string
		for _, f := range must(w.api.Audit(ctx)).Findings {
			found = append(found, fmt.Sprint(f.Key, " ", f.Problem))
			wantError(t, w.Audit(), nil, "Till/"+found[len(found)-1])
		}
		slices.Sort(found)
		want(t, "findings", strings.Join(found, "\n"), fmt.Sprintf(`0 is active on %[1]v, but has no entry
3 is active on %[1]v, but its entry names %[2]v
ghost has an entry that names %[2]v, where it is not active`, w.Silo(0).ID(), w.Silo(1).ID()))
	})
}

func TestAuditBoundsItsFindings(t *testing.T) {
	run(t, 1, func(t *testing.T, w *world) {
		for i := range 1500 {
			w.forge(0, fmt.Sprint(i))
		}
		want(t, "findings", len(must(w.api.Audit(t.Context())).Findings), inspect.FindingsMax)
	})
}

func TestAuditIsQuietWhileGrainsComeAndGo(t *testing.T) {
	run(t, 3, func(t *testing.T, w *world) {
		w.Network().SetDelay(20 * time.Millisecond)
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		for i := range 12 {
			load.Go(func() {
				for n := i; ctx.Err() == nil; n++ {
					// An error means only that the test is over, or that the grain had left.
					ref, hint := GetTill(w.client, fmt.Sprint(i)), granary.PlaceOn(ctx, w.Silo(n%3).ID())
					if _ = ref.Work(hint, 10*time.Millisecond); n%4 == 0 {
						_, _ = w.api.Migrate(ctx, ref.ID(), "")
					}
					_ = ref.Leave(hint)
				}
			})
		}
		seen := 0
		for range 30 {
			audit := must(w.api.Audit(ctx))
			want(t, "findings and silent silos", fmt.Sprint(audit.Findings, audit.Unanswered), "[] []")
			seen += audit.Activations
		}
		want(t, "it saw grains", seen > 30, true)
	})
}
