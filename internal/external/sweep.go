package external

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/pause"
)

const (
	sweepEvery = time.Hour
	// heirsPatience is how long the entries of a silo that has left are spared, since
	// an heir needs one to show that the memory it was sent is fresh.
	heirsPatience = time.Minute
)

// keepSwept deletes the entries of dead silos whenever this silo is the first of the
// sweepers. Two that sweep at once only waste work.
func (r *Registry) keepSwept(lister public.Lister) {
	for delay := heirsPatience; pause.For(r.ctx, delay); delay = sweepEvery - heirsPatience {
		spared := r.cfg.View()
		if !pause.For(r.ctx, heirsPatience) || spared == nil || !r.sweepsIn(r.cfg.View()) {
			continue
		}
		if err := r.sweep(lister, spared); err != nil && r.ctx.Err() == nil {
			r.cfg.Logger.Warn("sweeping the directory entries of dead silos failed; it is tried again in an hour", "error", err)
		}
	}
}

func (r *Registry) sweepsIn(view *membership.View) bool {
	first := slices.IndexFunc(view.Members, r.cfg.Sweepers)
	return first >= 0 && view.Members[first].ID == r.cfg.Self
}

func (r *Registry) sweep(lister public.Lister, spared *membership.View) error {
	for cursor := ""; ; {
		entries, next, err := r.list(lister, cursor)
		if err != nil {
			return err
		}
		var swaps errgroup.Group
		swaps.SetLimit(maxWorkers)
		for id, held := range entries {
			if host, err := ident.ParseSiloID(held.Silo); err == nil && spared.Member(host) == nil {
				swaps.Go(func() error { return r.eraseIfDead(id, held) })
			}
		}
		if err := swaps.Wait(); err != nil || next == "" {
			return err
		}
		cursor = next
	}
}

func (r *Registry) list(lister public.Lister, cursor string) (_ map[ident.GrainID]public.Entry, next string, err error) {
	defer r.contain("List", &err)
	ctx, cancel := context.WithTimeout(r.ctx, attemptTimeout)
	defer cancel()
	return lister.List(ctx, r.cfg.Cluster, cursor)
}

func (r *Registry) eraseIfDead(id ident.GrainID, held public.Entry) error {
	return r.retry(r.ctx, id, func(ctx context.Context) error {
		host, err := r.liveHost(ctx, held)
		if err == nil && host.IsZero() {
			_, err = r.swap(ctx, id, held, public.Entry{})
		}
		return err
	})
}
