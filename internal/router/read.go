package router

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/scheduler"
)

var errNotStarted = errors.New("the caller is not a started silo, a connected client or a grain")

// Site returns where the references of the silo itself make their calls from.
func (r *Router) Site() ident.Site { return &r.origin }

// Query runs a read of the store by the rules of a call: without the turn, within
// the default timeout unless ctx has a deadline, and waiting for a silo that was
// evicted to rejoin.
func (o *Origin) Query(ctx context.Context, read func(context.Context, index.Source) error) error {
	switch {
	case o.router == nil:
		return errNotStarted
	case ctx == nil:
		return errNoContext
	}
	return scheduler.Await(ctx, func(ctx context.Context) error {
		if _, bounded := ctx.Deadline(); !bounded {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, scheduler.DefaultTimeout)
			defer cancel()
		}
		for ctx.Err() == nil {
			if err := o.router.whyStopped(); o.activation == nil && err != nil {
				return err
			}
			err := read(ctx, index.Source{Journal: o.Journal(), Members: o.router.life.Load().Members})
			if o.activation != nil || !errors.Is(err, fault.ErrStopped) {
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
		return ctx.Err()
	})
}
