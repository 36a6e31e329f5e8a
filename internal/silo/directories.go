package silo

import (
	"slices"

	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/external"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/router"
)

// registry returns the directory of one grain type.
func (l *life) registry(h *router.Hosting) catalog.Registry {
	if h.Directory == nil {
		return l.directory
	}
	// A sweep covers every type, so only the first that uses a directory here asks for one.
	identities, hostings := l.silo.router.Directories, l.silo.config.Hostings
	first := slices.IndexFunc(hostings, func(other *router.Hosting) bool {
		return other.Directory != nil && identities[other.Name()] == identities[h.Name()]
	})
	if hostings[first] != h {
		return l.adapt(h.Directory, nil)
	}
	return l.adapt(h.Directory, func(m membership.Member) bool {
		_, hosts := m.Types[h.Name()]
		return hosts
	})
}

// sweepStore sees to the entries in the cluster's own store, where the last type to
// use that directory may have left some.
func (l *life) sweepStore() {
	l.adapt(directory.OnStore(l.silo.config.Store), func(membership.Member) bool { return true })
}

func (l *life) adapt(d directory.Directory, sweepers func(membership.Member) bool) *external.Registry {
	r := external.New(external.Config{
		Self: l.id, Cluster: l.silo.config.Cluster, Directory: d, Sweepers: sweepers,
		View: l.members.View, Refresh: l.members.Refresh, Logger: l.log,
	})
	l.externals = append(l.externals, r)
	return r
}
