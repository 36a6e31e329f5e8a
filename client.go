package granary

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/silo"
)

// A Client calls grains from outside their cluster. It hosts nothing, listens on
// no port and writes nothing to the store, so it can come, go or freeze without
// disturbing the silos. It is safe for concurrent use, and one serves a process.
type Client struct {
	anchor
	client *silo.Client
}

// Connect returns a client of the cluster that the store and cluster name
// identify. Of config it takes Store, Cluster, Certificates, Outgoing, Logger,
// Limits.Depth and the settings of telemetry, and refuses the rest.
//
// It needs the store, but no silo: while none is up, calls wait for one until their
// deadline. The context bounds Connect only: the client runs until [Client.Close].
func Connect(ctx context.Context, config Config) (*Client, error) {
	settings, err := config.clientSettings()
	if err != nil {
		return nil, fmt.Errorf("granary: %w", err)
	}
	inner, err := silo.Connect(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("granary: connect: %w", err)
	}
	c := &Client{client: inner}
	router.Bind(c, inner.Router(), nil)
	return c, nil
}

// Close ends the client. It does not close the store. Calls made afterwards, and
// those that still wait for a silo, fail with [ErrStopped] and [ErrNotRun].
//
// It waits for the replies to calls that were sent, and until the silos have every
// one-way call that was accepted. After 5 s it gives up and returns an error. A
// second Close is harmless.
func (c *Client) Close() error { return c.client.Close() }
