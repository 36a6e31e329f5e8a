package authority

import (
	"context"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

type readOnlyTable struct{ store.Table }

func (readOnlyTable) Commit(context.Context, store.Group) ([]bool, error) { panic("a client wrote") }

// Whatever time passes, a silo that has idled accepts an old client and a new one,
// and neither of those writes.
func TestClientsRenewWithoutWriting(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		control := memory.New().Control()
		client := func() *Authority { return must(OpenForClient(t.Context(), readOnlyTable{control}, "test", nil)) }
		old := client()
		_, _, err := old.credentials()
		wantError(t, err, "no silo has created")
		silo := member(t, control)
		for _, gap := range []time.Duration{0, certLifetime, rootRenewal, rootSettling, rootLifetime, time.Minute, 3 * rootLifetime} {
			time.Sleep(gap)
			for _, c := range []*Authority{client(), old} {
				if err := handshake(c.TLS(), silo.TLS()); err != nil {
					t.Fatalf("after a gap of %v: %v", gap, err)
				}
			}
		}
	})
}
