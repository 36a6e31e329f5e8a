package granary

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"time"

	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/placement"
)

// A GrainType is a grain's implementation with its options, ready for
// [Config.Grains]. Generated Host functions return one.
type GrainType interface {
	// Name returns the type's stored name.
	Name() string
	hosted
}

// A HostOption changes how a silo hosts a grain type. Give every silo the same
// options for a type.
type HostOption interface{ applier }

// Reentrant lets all the grain's requests be open together. They still run one
// turn at a time: another gets in only where one waits, so check again after a
// wait whatever you checked before it.
func Reentrant() HostOption {
	return router.OptionFunc(func(h *router.Hosting) { h.Reentrant = true })
}

// MayInterleave treats the calls that pred accepts as if their methods were
// marked //granary:interleave. Pred runs outside the turn and must be quick. If
// it panics, that call fails.
func MayInterleave(pred func(Call) bool) HostOption {
	return router.OptionFunc(func(h *router.Hosting) {
		if pred == nil {
			h.Mistakes = append(h.Mistakes, errors.New("MayInterleave: the predicate is nil"))
		}
		h.MayInterleave = func(grain GrainID, method string, args any) bool { return pred(Call{grain, method, args}) }
	})
}

// StatelessWorker gives each key a pool of up to limit activations on every silo,
// and keeps calls on their caller's silo when it hosts the type. A limit of 0
// means GOMAXPROCS. Workers cannot have a [State].
func StatelessWorker(limit int) HostOption {
	return router.OptionFunc(func(h *router.Hosting) {
		if limit < 0 || limit > math.MaxInt32 {
			h.Mistakes = append(h.Mistakes, fmt.Errorf("StatelessWorker: %d is no size for a pool", limit))
		}
		h.Workers = cmp.Or(limit, runtime.GOMAXPROCS(0))
	})
}

// IdleTimeout sets how long an activation stays after its last call. The default
// is 15 minutes.
func IdleTimeout(d time.Duration) HostOption {
	return router.OptionFunc(func(h *router.Hosting) {
		if err := checkPositive(d); err != nil {
			h.Mistakes = append(h.Mistakes, fmt.Errorf("IdleTimeout: %w", err))
		}
		h.IdleTimeout = d
	})
}

// Placement sets the strategy that picks a silo for a grain that is not active. By
// default a grain lives on the silo that holds its directory entry, which spreads
// grains by hash and makes a first call as quick as any other.
func Placement(strategy placement.Strategy) HostOption {
	return router.OptionFunc(func(h *router.Hosting) {
		if strategy == nil {
			h.Mistakes = append(h.Mistakes, errors.New("the Placement is nil"))
		}
		h.Placement = strategy
	})
}

// RequireLabels keeps the type to the silos whose [Config.Labels] hold all these.
func RequireLabels(labels map[string]string) HostOption {
	return router.OptionFunc(func(h *router.Hosting) { h.Labels = maps.Clone(labels) })
}

// Rebalance lets silos even out the type's busy grains, a few at a time, so that a
// new silo takes its share. A grain that moves keeps its [State] and its [Memory],
// and loses whatever else it held.
func Rebalance() HostOption {
	return router.OptionFunc(func(h *router.Hosting) { h.Rebalance = true })
}

// Directory records the type's activations in d, in place of the directory that the
// silos keep in memory. Every silo that hosts the type must be given the same one.
func Directory(d directory.Directory) HostOption {
	return router.OptionFunc(func(h *router.Hosting) {
		if d == nil {
			h.Mistakes = append(h.Mistakes, errors.New("the Directory is nil"))
		}
		h.Directory = d
	})
}
