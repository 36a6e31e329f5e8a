package acceptance

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestStoreClosedBeforeStop(t *testing.T) {
	wantStopped := func(t *testing.T, err error) {
		t.Helper()
		if !errors.Is(err, granary.ErrStopped) {
			t.Errorf("got %v, want ErrStopped", err)
		}
	}
	for name, test := range map[string]struct {
		idle time.Duration
		call string
	}{
		"stop at once":    {},
		"write at once":   {call: "active"},
		"load at once":    {call: "new"},
		"call much later": {idle: time.Minute, call: "active"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				w, db := new(world), memory.New()
				ctx := silo.WithEnvironment(t.Context(), silo.Environment{Network: sim.NewNetwork(1).Host("a"), Now: time.Now})
				host, err := granary.Start(ctx, granary.Config{Store: db, Grains: w.grains(setUp{}), Logger: slog.New(slog.NewTextHandler(w, nil))})
				check(t, err)
				check(t, GetPuppet(host, "active").Do(t.Context(), w.s(increment)), db.Close())
				time.Sleep(test.idle)

				began := time.Now()
				if test.call != "" {
					wantStopped(t, GetPuppet(host, test.call).Do(t.Context(), w.s(increment)))
				}
				err = host.Stop(context.Background())
				wantError(t, err, "the store was closed before the silo was stopped")
				wantEqual(t, "matches ErrClosed", errors.Is(err, store.ErrClosed), true)
				wantEqual(t, "prompt", time.Since(began) < 300*time.Millisecond, true)
				wantEqual(t, "lines that say why in "+w.log(), strings.Count(w.log(), "the store was closed"), 1)
				wantEqual(t, "tried to rejoin", strings.Contains(w.log(), "rejoin"), false)
			})
		})
	}
}
