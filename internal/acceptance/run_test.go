//go:build unix

package acceptance

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

func (w *world) runConfig() granary.Config {
	return granary.Config{Store: memory.New(), Grains: w.grains(setUp{}), Logger: slog.New(slog.NewTextHandler(w, nil))}
}

func terminate() error { return syscall.Kill(os.Getpid(), syscall.SIGTERM) }

func TestRunLetsItsWorkFinishAndThenDeactivates(t *testing.T) {
	w := new(world)
	w.onDeactivate = func(context.Context, *puppet, granary.Reason) error { return w.note("deactivated") }
	check(t, granary.Run(t.Context(), w.runConfig(), func(ctx context.Context, silo *granary.Silo) error {
		check(t, terminate())
		<-ctx.Done()
		check(t, GetPuppet(silo, "p").Do(t.Context(), w.noting("last request")))
		return ctx.Err()
	}))
	wantEqual(t, "events", strings.Join(w.events, ", "), "last request, deactivated")
}

func TestRunLogsItsStartAndNothingElse(t *testing.T) {
	w := new(world)
	var id granary.SiloID
	check(t, granary.Run(t.Context(), w.runConfig(), func(_ context.Context, silo *granary.Silo) error {
		id = silo.ID()
		return nil
	}))
	_, logged, _ := strings.Cut(w.log(), " ") // after the time
	wantEqual(t, "the log", logged, `level=INFO msg="the silo has started" cluster=default silo=`+id.String()+" address="+id.Addr()+"\n")
}

func TestSecondSignalCutsRunShort(t *testing.T) {
	w, release := new(world), make(chan struct{})
	defer close(release)
	w.onDeactivate = func(context.Context, *puppet, granary.Reason) error {
		check(t, terminate())
		<-release
		return nil
	}
	err := granary.Run(t.Context(), w.runConfig(), func(ctx context.Context, silo *granary.Silo) error {
		check(t, GetPuppet(silo, "p").Do(ctx, nothing), terminate())
		<-ctx.Done()
		return nil
	})
	wantError(t, err, "second signal", "OnDeactivate")
}

func TestRunReportsWhatEndedIt(t *testing.T) {
	w, failure := new(world), errors.New("the port is taken")
	var silo *granary.Silo
	wantError(t, granary.Run(t.Context(), w.runConfig(), func(_ context.Context, s *granary.Silo) error {
		silo = s
		return failure
	}), failure)
	wantError(t, GetPuppet(silo, "p").Do(t.Context(), nothing), granary.ErrStopped, granary.ErrNotRun)

	wantError(t, granary.Run(t.Context(), w.runConfig(), func(ctx context.Context, _ *granary.Silo) error {
		check(t, terminate())
		<-ctx.Done()
		return errors.Join(ctx.Err(), failure)
	}), failure)

	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "grains.db"))
	check(t, err)
	config := w.runConfig()
	config.Store = db
	wantError(t, granary.Run(t.Context(), config, func(ctx context.Context, _ *granary.Silo) error {
		check(t, db.Close())
		<-ctx.Done()
		return nil
	}), "the store was closed")

	wantError(t, granary.Run(t.Context(), granary.Config{}, nil), "Config.Store")
}
