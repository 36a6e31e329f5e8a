package scheduler

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
)

// Await runs fn on the calling goroutine without the turn, if it has one.
func Await(ctx context.Context, fn func(context.Context) error) (err error) {
	named, b := scopeOf(ctx)
	if b != nil && b.held() {
		b.pass()
		defer b.take()
	}
	if named == nil {
		return fn(ctx)
	}
	if cause := named.seat.Err(); cause != nil {
		return fault.NotRun("granary: the activation was discarded: %w", cause)
	}
	if r := named.seat.yield(); r != nil {
		// Deferred, so that after a panic the method's own deferred calls still
		// run under the turn.
		defer func() {
			if cause := r.resume(); cause != nil {
				err = interrupted(cause)
			}
		}()
	}
	return fn(ctx)
}

// Sleep waits without the turn until d has passed or ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	return Await(ctx, func(ctx context.Context) error {
		if d <= 0 {
			return Why(ctx)
		}
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return Why(ctx)
		}
	})
}

// All runs fns concurrently and waits for every one. They start in order, and
// each runs under the calling goroutine's turn or, failing that, under a baton.
func All(ctx context.Context, fns []func(context.Context) error) error {
	errs := make([]error, len(fns))
	named, b := scopeOf(ctx)
	var r *Request
	if named != nil && len(fns) > 0 {
		r = named.seat.yield()
	}
	switch {
	case r != nil:
		f := &fanOut{ctx: ctx, request: r, fns: fns, errs: errs}
		f.done.Add(len(fns))
		f.launch(0)
		f.done.Wait()
		if cause := r.resume(); cause != nil {
			return interrupted(cause)
		}
	case named != nil && named.seat.hasTurn():
		// The turn is pinned to this goroutine, so they cannot overlap.
		for i, fn := range fns {
			errs[i] = fn(ctx)
		}
	case named != nil:
		// An Await body, or the user's own goroutine: nothing here has the turn.
		allWithoutTurn(ctx, nil, fns, errs)
	case b != nil && b.held():
		b.pass()
		defer b.take()
		allWithoutTurn(ctx, b, fns, errs)
	default:
		b = &baton{free: make(chan struct{}, 1)}
		b.pass()
		allWithoutTurn(context.WithValue(ctx, requestKey{}, b), b, fns, errs)
	}
	return join(errs)
}

// A fanOut starts each function only when the one before it has the turn, which
// keeps their order and spares a crowd of goroutines that could only wait.
type fanOut struct {
	ctx     context.Context
	request *Request
	fns     []func(context.Context) error
	errs    []error
	done    sync.WaitGroup
}

func (f *fanOut) launch(i int) {
	if i < len(f.fns) {
		f.request.seat.gate.scheduler.Pool.Go(gopool.Func(func() { f.run(i) }))
	}
}

func (f *fanOut) run(i int) {
	r, returned := f.request, false
	defer f.done.Done()
	defer func() {
		if !returned {
			r.seat.gate.host.Crash(r, recover())
		}
		r.seat.gate.mu.Lock()
		r.seat.release()
		r.seat.gate.mu.Unlock()
	}()
	err := r.resume()
	f.launch(i + 1)
	if err == nil {
		f.errs[i] = f.fns[i](f.ctx)
	}
	returned = true
}

// A baton is a turn that belongs to one call of All, made with a context that
// names no request. That may well be a grain's, using Background; its functions
// count on running one at a time, so they do.
type baton struct {
	free   chan struct{}
	holder atomic.Int64
}

func (b *baton) held() bool { return b.holder.Load() == goid.Get() }

func (b *baton) take() {
	<-b.free
	b.holder.Store(goid.Get())
}

func (b *baton) pass() {
	b.holder.Store(nobody)
	b.free <- struct{}{}
}

// allWithoutTurn passes a panic on to its caller, as a plain call would.
func allWithoutTurn(ctx context.Context, b *baton, fns []func(context.Context) error, errs []error) {
	panics := make(chan any, len(fns))
	var done sync.WaitGroup
	for i, fn := range fns {
		if b != nil {
			<-b.free // taken on the function's behalf, so that they start in order
		}
		done.Go(func() {
			if b != nil {
				b.holder.Store(goid.Get())
				defer b.pass()
			}
			defer func() {
				if p := recover(); p != nil {
					panics <- p
				}
			}()
			errs[i] = errGoexit
			errs[i] = fn(ctx)
		})
	}
	done.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}

var errGoexit = errors.New("granary: a function given to All called runtime.Goexit")

// join is errors.Join, but claims that nothing ran only if that holds for all.
func join(errs []error) error {
	err := errors.Join(errs...)
	for _, e := range errs {
		if err != nil && !errors.Is(e, fault.ErrNotRun) {
			return fault.Ran(err)
		}
	}
	return err
}
