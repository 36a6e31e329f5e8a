package acceptance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary"
)

func TestReturnEndsWhatWaitsOnTheCalleesContext(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		check(t, w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, _ *puppet) error {
			context.AfterFunc(ctx, func() { _ = w.note(ctx.Err().Error()) })
			return nil
		})))
		w.wantEvents(t, "context canceled")
	})
}

func TestForwardedCallKeepsItsMetadata(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		to := w.hosts[1].ID()
		check(t, w.puppet("p").Do(granary.PlaceOn(t.Context(), w.hosts[0].ID()), nothing))
		check(t, w.puppet("p").Tell(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			return p.Migrate(ctx, to)
		})))
		time.Sleep(time.Second) // the caller still has the old address
		check(t, w.puppet("p").Tell(granary.WithMetadata(t.Context(), "tenant", "acme"), w.s(func(ctx context.Context, p *puppet) error {
			return w.note(fmt.Sprint(p.Silo() == to, granary.AllMetadata(ctx)))
		})))
		time.Sleep(time.Second)
		w.wantEvents(t, "true map[tenant:acme]")
	})
}
