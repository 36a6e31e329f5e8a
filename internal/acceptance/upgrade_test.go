package acceptance

import (
	"testing"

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
