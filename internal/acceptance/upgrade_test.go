package acceptance

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/acceptance/newbuild"
	"github.com/granary/granary/internal/acceptance/oldbuild"
)

func TestOlderCodeKeepsWhatNewerCodeStored(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		ctx := t.Context()
		older, newer := oldbuild.GetProfile(w.caller, "ada"), newbuild.GetProfile(w.caller, "ada")

		host := w.Add(newbuild.HostProfile(newbuild.New))
		_, _, err := newer.Rename(ctx, "Ada", "ada@example.com")
		check(t, err)
		name, err := older.Rename(ctx, "Ada B.")
		check(t, err)
		wantEqual(t, "an old caller of a new grain", name, "Ada B.")
		w.Stop(host)

		host = w.Add(oldbuild.HostProfile(oldbuild.New))
		name, email, err := newbuild.GetProfile(host, "ada").Rename(ctx, "Ada L.", "unheard")
		check(t, err)
		wantEqual(t, "a new caller of an old grain", name+email, "Ada L.")
		_, err = newer.Details(ctx)
		wantError(t, err, granary.ErrNotRun, "no silo that hosts Profile has the method Details")
		w.Stop(host)

		w.Add(newbuild.HostProfile(newbuild.New))
		details, err := newer.Details(ctx)
		check(t, err)
		wantEqual(t, "after the rollback", details, newbuild.Details{Name: "Ada L.", Email: "ada@example.com"})
	})
}

func TestCallOfANewMethodMovesItsGrainToANewBuild(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		w.Network().SetDelay(2 * time.Millisecond)
		ctx, old := t.Context(), w.Add(oldbuild.HostProfile(oldbuild.New))
		const grains = 10
		for i := range grains {
			_, err := oldbuild.GetProfile(old, strconv.Itoa(i)).Rename(ctx, "Ada")
			check(t, err)
		}
		var stop atomic.Bool
		var group errgroup.Group
		for i := range grains {
			group.Go(func() (err error) { // old callers keep every grain busy
				for ; !stop.Load() && err == nil; time.Sleep(time.Millisecond) {
					_, err = oldbuild.GetProfile(old, strconv.Itoa(i)).Rename(ctx, "Ada")
				}
				return err
			})
		}
		newer := w.Add(newbuild.HostProfile(newbuild.New))
		for i := range grains {
			began := time.Now()
			details, err := newbuild.GetProfile([]*granary.Silo{w.caller, newer, old}[i%3], strconv.Itoa(i)).Details(ctx)
			check(t, err)
			wantEqual(t, "name", details.Name, "Ada")
			took(t, began, 0, 500*time.Millisecond)
		}
		stop.Store(true)
		check(t, group.Wait(), w.Audit())
		wantEqual(t, "grains on the new build", newer.Stats().Activations, grains)
		wantEqual(t, "grains on the old build", old.Stats().Activations, 0)
	})
}
