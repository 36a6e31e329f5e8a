package authority

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/granary/granary/store"
)

// clientRefreshEvery is a client's refreshEvery, which is about one handshake.
const clientRefreshEvery = time.Second

var errNoAuthority = errors.New("no silo has created the cluster's certificate authority; if the silos set Config.Certificates, so must a client")

// OpenForClient is like [Open], but never writes to the store, and does not mind
// that no silo has created the authority yet.
//
// A client need not add roots, because it only dials. In TLS 1.3 the silo chooses
// its certificate first, adding a root if that is due, and the client reads the
// roots after that.
func OpenForClient(ctx context.Context, control store.Table, cluster string, log *slog.Logger) (*Authority, error) {
	a := newAuthority(control, cluster, log, time.Now)
	a.client, a.fresh = true, clientRefreshEvery
	// Read now as well, in case the store is away at the first handshake.
	if err := a.readRoots(ctx); err != nil && !errors.Is(err, errNoAuthority) {
		return nil, a.failedToOpen(err)
	}
	return a, nil
}
