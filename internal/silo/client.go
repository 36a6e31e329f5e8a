package silo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/granary/granary/internal/authority"
	"github.com/granary/granary/internal/balance"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/transport"
	"github.com/granary/granary/store"
)

// closeTimeout is how long a client that closes waits for what it has sent.
const closeTimeout = 5 * time.Second

// A closure is why a client makes no more calls. It matches [fault.ErrStopped],
// whose own words are about a silo.
type closure string

func (c closure) Error() string      { return string(c) }
func (closure) Is(target error) bool { return target == fault.ErrStopped }

var (
	errClientClosed    error = closure("the client is closed")
	errClientAbandoned       = fmt.Errorf("%w (%w)", closure("the store was closed before the client; call Client.Close first"), store.ErrClosed)
)

// A Client is the calling half of a silo, with views that it only observes. It
// writes nothing to the store, and no silo knows more of it than a connection.
type Client struct {
	pool      gopool.Pool
	router    *router.Router
	routes    *router.Life
	members   *membership.Node
	transport *transport.Node
	// authority is nil if the user supplies certificates.
	authority   *authority.Authority
	stopReading func()

	// view belongs to onView, as does the writing of owners.
	view   *membership.View
	owners directory.Owners
	// wired is closed once transport is set.
	wired chan struct{}

	closing  sync.Once
	closed   chan struct{}
	watching sync.WaitGroup
}

// Connect reads the cluster's view, which may be empty. The context bounds only that.
func Connect(ctx context.Context, config Config) (_ *Client, err error) {
	c := &Client{view: new(membership.View), wired: make(chan struct{}), closed: make(chan struct{})}
	if config.TLS == nil {
		if c.authority, err = authority.OpenForClient(ctx, config.Store.Control(), config.Cluster, config.Logger); err != nil {
			return nil, err
		}
		config.TLS = c.authority.TLS()
	}
	c.members, err = membership.Observe(ctx, membership.Config{
		Table: config.Store.Control(), Cluster: config.Cluster, OnView: c.onView, Logger: config.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("reading the members of cluster %s: %w", ident.Printable(config.Cluster), err)
	}
	c.wire(config, environmentOf(ctx).Network)
	c.watching.Go(func() {
		select {
		case <-c.members.Evicted():
			c.refuse(errClientAbandoned)
		case <-c.closed:
		}
	})
	return c, nil
}

func (c *Client) wire(config Config, network transport.Network) {
	c.pool.Close(done()) // it has only the odd deadlock probe to run, so it need keep no goroutine
	c.router = router.New(router.Config{
		Cluster: config.Cluster, Store: config.Store, Outgoing: config.Outgoing, Pool: &c.pool, Logger: config.Logger,
	})
	self := ident.NewSiloID("client", rand.Uint64()>>16)
	var reader *persist.Journal
	reader, c.stopReading = persist.OpenReader(config.Store.Data(), config.Cluster)
	c.routes = c.router.NewClientLife(self, reader, router.Parts{
		Scheduler: scheduler.New(scheduler.Config{Limits: config.Limits}), // for its clock and limits: it has no gates
		Directory: &c.owners, Members: c.members, Transport: func() *transport.Node { return c.transport },
		Balancer: &balance.Balancer{Config: balance.Config{
			Self: self,
			Ask: func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error) {
				return c.routes.Ask(ctx, to, balanceService, body)
			},
		}},
	})
	c.transport = transport.Start(transport.Config{
		Self: self, Client: true, Cluster: config.Cluster, Network: network, TLS: config.TLS, Handlers: c.routes.Handlers(),
		SawView: c.members.Saw, Lost: c.members.Suspect, Logger: config.Logger,
	})
	close(c.wired)
	c.routes.Begin()
}

func (c *Client) onView(v *membership.View) {
	c.owners.OnView(v)
	select {
	case <-c.wired:
		dropDeparted(c.transport, c.view, v)
	default:
	}
	c.view = v
}

// dropDeparted fails the calls that wait for the silos which a view has lost.
func dropDeparted(node *transport.Node, before, after *membership.View) {
	for _, m := range before.Members {
		switch {
		case after.Member(m.ID) != nil:
		case m.Draining:
			time.AfterFunc(farewell, func() { node.Drop(m.ID) })
		default:
			node.Drop(m.ID)
		}
	}
}

// Router returns the router that the client calls through.
func (c *Client) Router() *router.Router { return c.router }

// refuse fails new calls, and those that have yet to reach a silo.
func (c *Client) refuse(cause error) {
	c.router.Refuse(cause)
	c.routes.End()
}

// Close ends the client. Later calls wait for the first, and report nothing.
func (c *Client) Close() (err error) {
	first := false
	c.closing.Do(func() { first = true })
	if !first {
		<-c.closed
		return nil
	}
	defer c.watching.Wait()
	defer close(c.closed)
	c.refuse(errClientClosed)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if c.transport.Close(ctx) != nil {
		err = fmt.Errorf("granary: close the client: after %v, a silo had yet to answer a call or to confirm that it has all one-way calls: %w",
			closeTimeout, ctx.Err())
	}
	c.members.Close()
	c.stopReading()
	if c.authority != nil {
		c.authority.Close()
	}
	c.pool.Close(ctx)
	return err
}
