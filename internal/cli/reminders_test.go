package cli

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// lateReplies is a store whose commits land, and are not answered in time.
type lateReplies struct {
	store.Store
	store.Table
}

func (s lateReplies) Data() store.Table { return s }

func (s lateReplies) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	_, err := s.Table.Commit(ctx, g)
	return nil, errors.Join(err, context.DeadlineExceeded)
}

func TestACancellationWhoseReplyIsLostMayHaveRun(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, db, quiet := t.Context(), memory.New(), slog.New(slog.DiscardHandler)
	silo, err := granary.Start(ctx, granary.Config{Store: db, Grains: parcelGrains(), Logger: quiet})
	must(err)
	parcel := GetParcel(silo, "p1")
	must(errors.Join(parcel.Remind(ctx, "chase", granary.Schedule{Every: time.Hour}), silo.Stop(ctx)))
	client, err := granary.Connect(ctx, granary.Config{Store: lateReplies{db, db.Data()}, Logger: quiet})
	must(err)
	defer client.Close()
	api, err := ops.New(client)
	must(err)
	if err := api.CancelReminder(ctx, parcel.ID(), "chase"); exitCode(err) != exitUnknownOutcome {
		t.Errorf("the exit code is %d, for %v", exitCode(err), err)
	}
}
