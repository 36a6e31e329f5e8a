package cli

import (
	"context"
	"testing"

	"github.com/granary/granary/internal/fault"
)

func TestExitCodeOfATimeoutTellsWhetherAnythingMayHaveRun(t *testing.T) {
	for want, err := range map[int]error{
		5: fault.NotRun("waiting: %w", context.DeadlineExceeded),
		6: fault.Unknown("waiting: %w", context.DeadlineExceeded),
	} {
		if got := exitCode(err); got != want {
			t.Errorf("%v exits with %d, not %d", err, got, want)
		}
	}
}
