package external

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

const (
	// maxAttempts lets callers learn why a directory fails, where endless
	// retries would show them only their own deadline.
	maxAttempts    = 10
	attemptTimeout = 5 * time.Second
	firstPause     = 5 * time.Millisecond
)

// retry repeats attempt until it succeeds. The second follows the first at
// once, since replacing an entry takes two.
func (r *Registry) retry(ctx context.Context, id ident.GrainID, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()

	var err error
	for n, delay := 1, time.Duration(0); r.ctx.Err() == nil && ctx.Err() == nil; n, delay = n+1, max(firstPause, 2*delay) {
		limited, cancel := context.WithTimeout(ctx, attemptTimeout)
		err = attempt(limited)
		cancel()
		if err == nil {
			return nil
		}
		if n == maxAttempts || errors.Is(err, fault.ErrPanic) {
			break
		}
		pause.For(ctx, delay)
	}
	switch {
	case r.ctx.Err() != nil:
		err = fault.ErrStopped
	case err == nil:
		err = ctx.Err()
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		err = fmt.Errorf("%w, after: %w", ctx.Err(), err)
	}
	return fault.NotRun("directory entry of %v: %w", id, err)
}

func (r *Registry) get(ctx context.Context, id ident.GrainID) (_ public.Entry, err error) {
	defer r.contain("Get", &err)
	return r.cfg.Directory.Get(ctx, r.cfg.Cluster, id)
}

func (r *Registry) swap(ctx context.Context, id ident.GrainID, old, next public.Entry) (swapped bool, err error) {
	defer r.contain("Swap", &err)
	swapped, err = r.cfg.Directory.Swap(ctx, r.cfg.Cluster, id, old, next)
	return swapped && err == nil, err
}

// contain turns a panic in the user's directory into an error.
func (r *Registry) contain(method string, err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%w in %T.%s: %s", fault.ErrPanic, r.cfg.Directory, method, ident.Printable(fmt.Sprint(p)))
		r.cfg.Logger.Error("a directory panicked", "error", *err, "stack", string(debug.Stack()))
	}
}
