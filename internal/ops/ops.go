// Package ops is the one admin API, on which the command line and the dashboard
// are built. It reads what silos are doing and what the store holds, and acts on both.
//
// Results are plain structs whose JSON is the same everywhere. A silo that does not
// answer is reported beside those that do, and delays nothing for long.
package ops

import (
	"github.com/granary/granary"
	"github.com/granary/granary/internal/router"
)

// An API operates one cluster. It is safe for concurrent use, and holds nothing
// that needs closing.
type API struct {
	caller  granary.Caller
	cluster router.Cluster
}

// New returns the API of the cluster that c, a client or a silo, belongs to.
func New(c granary.Caller) (*API, error) {
	cluster, err := router.ClusterOf(c)
	if err != nil {
		return nil, err
	}
	return &API{caller: c, cluster: cluster}, nil
}
