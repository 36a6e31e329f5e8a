// Package admin is Granary's dashboard: silos, live call rates, slow and stuck
// grains, stored state, and the actions that go with them. Its pages are part of
// the program, so it needs no build step and no network.
//
// [Serve] gives it a port of its own, on loopback and behind a token. [Handler]
// mounts it in your server, behind your authentication. Either shows the whole
// cluster from one silo or client, and does no work while nobody looks.
package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

// Mount describes a dashboard inside your own server. Authorize is required.
type Mount struct {
	// Authorize is asked about every request for data, and refuses it by returning
	// an error, whose text the page shows. GET requests only read. POST requests
	// deactivate, migrate and drain.
	Authorize func(*http.Request) error

	// Hosts are the names by which browsers reach the server, such as
	// "ops.example.com". IP addresses and localhost always work. Other names are
	// refused, since any web site can point a name of its own at your server.
	Hosts []string

	// ReadOnly refuses every action, and hides the buttons.
	ReadOnly bool
}

// Handler returns the dashboard of c's cluster, where c is a silo or a client.
// Mount it at a path that ends in a slash:
//
//	mux.Handle("/granary/", http.StripPrefix("/granary", handler))
func Handler(c granary.Caller, m Mount) (http.Handler, error) {
	if m.Authorize == nil {
		return nil, errors.New("invalid Mount.Authorize: it is required, since the dashboard shows users' data; admin.Serve needs none")
	}
	hosts, err := parseHosts(m.Hosts)
	if err != nil {
		return nil, fmt.Errorf("invalid Mount.Hosts: %w", err)
	}
	return newHandler(c, guard{hosts: hosts, readOnly: m.ReadOnly, authorize: func(r *http.Request) *problem {
		if err := m.Authorize(r); err != nil {
			return &problem{http.StatusForbidden, "forbidden", err.Error()}
		}
		return nil
	}})
}

func newHandler(c granary.Caller, g guard) (http.Handler, error) {
	cluster, err := ops.New(c)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/api/", g.data(newAPI(cluster, g.readOnly)))
	mux.Handle("/", pages())
	return g.site(mux), nil
}
