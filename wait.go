package granary

import (
	"context"
	"time"

	"github.com/granary/granary/internal/scheduler"
)

// All runs the functions concurrently, waits for every one, and joins their
// errors. A failure does not cancel the others.
//
// They start in order and each runs under the turn, giving it up only where it
// waits through the runtime, so they can share variables and the grain's fields
// with no lock. Outside a grain they take turns among themselves in the same way.
// In an [Await] body, or a goroutine of the grain's own, they are plain goroutines.
//
// The error matches [ErrNotRun] only if that of every function does.
func All(ctx context.Context, fns ...func(context.Context) error) error {
	return scheduler.All(ctx, fns)
}

// Await runs fn without the turn, so that interleaving requests can run while it
// waits for something outside the runtime. Fn may call grains. It must not touch
// the grain's fields, and its state operations fail. Ctx must derive from the
// method's, or the turn is kept.
func Await(ctx context.Context, fn func(context.Context) error) error {
	return scheduler.Await(ctx, fn)
}

// Sleep waits without the turn until d has passed, or ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return scheduler.Sleep(ctx, d) }

// AllowReentry returns a context whose calls, and the calls that those cause, may
// come back into this grain while the current request is open.
func AllowReentry(ctx context.Context) context.Context { return scheduler.AllowReentry(ctx) }
