package router

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/transport"
	"github.com/granary/granary/store"
)

// A Cluster is what a silo, a grain and a client all know of theirs. It stays
// valid when a silo rejoins.
type Cluster struct {
	Name   string
	Store  store.Store
	router *Router
}

// ClusterOf returns the cluster that c makes its calls in.
func ClusterOf(c Caller) (Cluster, error) {
	if IsNil(c) || c.origin().router == nil {
		return Cluster{}, errNotStarted
	}
	r := c.origin().router
	return Cluster{r.Cluster, r.Store, r}, nil
}

// View returns the newest view that is known, without waiting.
func (c Cluster) View() *membership.View { return c.router.life.Load().Members.View() }

// Refresh reads the current view from the store.
func (c Cluster) Refresh(ctx context.Context) (*membership.View, error) {
	if err := c.router.whyStopped(); err != nil {
		return nil, err
	}
	return c.router.life.Load().Members.Refresh(ctx)
}

// Ask calls a service of a silo, which may be the caller itself.
func (c Cluster) Ask(ctx context.Context, to ident.SiloID, service transport.Service, body []byte) ([]byte, error) {
	return c.router.life.Load().Ask(ctx, to, service, body)
}

// Ask is [transport.Node.Ask], and reports a silo that is gone to membership.
func (l *Life) Ask(ctx context.Context, to ident.SiloID, service transport.Service, body []byte) ([]byte, error) {
	answer, err := l.Transport().Ask(ctx, to, service, body)
	if errors.Is(err, transport.ErrGone) {
		l.Members.Suspect(to)
	}
	return answer, err
}
