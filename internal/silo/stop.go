package silo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/scheduler"
)

const (
	// lastWords is the time set aside for leaving the view, so that peers need
	// not wait for a lease even when a stop runs out of time.
	lastWords = 250 * time.Millisecond
	// patience ends a stop without a deadline that has ceased to make progress.
	// It is longer than a request or a hook may take.
	patience = scheduler.DefaultTimeout + 15*time.Second
	// leaveTimeout bounds each step that follows the last grain's end.
	leaveTimeout = 10 * time.Second
)

// drain gives up the life's grains. From the next view on, peers place nothing
// here and take over the ranges.
func (l *life) drain(ctx context.Context) (announced, unfinished error) {
	l.routes.Drain()
	if announced = l.members.Drain(ctx); errors.Is(announced, membership.ErrLeaseEnded) {
		return announced, nil
	}
	return announced, l.catalog.Stop(ctx)
}

// flush waits until the directories have no need of this silo. What it fails to
// hand off is recovered, and an entry that it leaves behind lapses with it.
func (l *life) flush(ctx context.Context) {
	_ = l.directory.Flush(ctx)
	for _, r := range l.externals {
		_ = r.Flush(ctx)
	}
}

// stop ends the life in good order. Each step is safe if the one before failed:
// the lease ends and the fence goes before any peer may take over.
func (l *life) stop(ctx context.Context) error {
	if l.alive.Err() != nil { // evicted, and not yet back
		return nil
	}
	work, cancel := l.workContext(ctx)
	defer cancel()
	announced, unfinished := l.drain(work)
	if errors.Is(announced, membership.ErrLeaseEnded) {
		return nil
	}
	l.silo.router.Stop(work)
	if unfinished == nil && announced == nil {
		within(work, leaveTimeout, l.flush)
		unfinished = l.catalog.Stop(work) // what the last calls woke
	}
	if unfinished == nil {
		// One-way calls from peers with an old view must arrive while they can
		// still be forwarded, or run.
		within(work, farewell, l.transport().StopListening)
		within(work, farewell, l.silo.router.Stop)
		unfinished = l.catalog.Stop(work)
	}
	l.catalog.Abort(fault.ErrStopped)

	leave, cancel := leaveContext(ctx)
	defer cancel()
	left := errors.Join(l.journal.Close(leave), l.members.Leave(leave))
	l.routes.End()
	l.directory.Close()
	goodbye := farewell
	if unfinished != nil {
		goodbye = lastWords / 4 // time to send what is queued, not to wait for replies that never come
	}
	within(leave, goodbye, func(ctx context.Context) { _ = l.transport().Close(ctx) }) // a slow peer loses nothing by a cut
	if unfinished == nil && left != nil {
		left = fmt.Errorf("every grain was deactivated, but peers must find out for themselves that the silo is gone: %w", left)
	}
	return errors.Join(unfinished, left)
}

func within(ctx context.Context, limit time.Duration, step func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	step(ctx)
}

// workContext is the time that grains have to finish.
func (l *life) workContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-min(lastWords, time.Until(deadline)/5)))
	}
	work, cancel := context.WithCancelCause(ctx)
	go func() {
		for before := -1; before != l.catalog.Activations(); {
			before = l.catalog.Activations()
			select {
			case <-work.Done():
				return
			case <-time.After(patience):
			}
		}
		cancel(fmt.Errorf("no grain has finished for %v", patience))
	}()
	return work, func() { cancel(nil) }
}

// leaveContext ends with ctx, but lets an attempt be made even if ctx has ended.
func leaveContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	}
	return context.WithTimeout(ctx, leaveTimeout)
}

// kill ends the life at once, and tells nobody.
func (l *life) kill(cause error) {
	l.ended.Do(func() {
		l.routes.End()
		l.members.Close() // first, since it ends the lease
		l.catalog.Abort(cause)
		l.directory.Close()
		for _, r := range l.externals {
			r.Close()
		}
		_ = l.transport().Close(done()) // both report only that they were cut short
		_ = l.journal.Close(done())
		l.end()
		l.tasks.Wait()
	})
}
