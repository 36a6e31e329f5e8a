package persist

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/store"
)

const (
	shortestPause = 5 * time.Millisecond
	longestPause  = 500 * time.Millisecond
)

// A backoff spaces out attempts. Its zero value starts with the shortest pause.
type backoff struct{ pause time.Duration }

// wait pauses, and reports whether ctx is still live. Pauses vary at random, so
// that requests which failed together are not repeated together.
func (b *backoff) wait(ctx context.Context) bool {
	b.pause = min(max(2*b.pause, shortestPause), longestPause)
	select {
	case <-time.After(b.pause - rand.N(b.pause/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// attempt makes one request to the store, which may hang. A closed store stops
// its silo, and the error says so.
func attempt(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := request(ctx)
	if errors.Is(err, store.ErrClosed) {
		return fmt.Errorf("%w: %w", fault.ErrStopped, err)
	}
	return err
}

// retry repeats request until it succeeds, the store is closed or ctx ends.
func retry(ctx context.Context, request func(context.Context) error) error {
	var pause backoff
	var err error
	for ctx.Err() == nil {
		if err = attempt(ctx, request); err == nil || errors.Is(err, store.ErrClosed) {
			return err
		}
		pause.wait(ctx)
	}
	return withLastError(ctx.Err(), err)
}

// withLastError adds to why a wait ended what the store last said, if anything.
// That is kept as text: an attempt's timeout must not pass for the caller's.
func withLastError(reason, last error) error {
	if last == nil || errors.Is(last, reason) {
		return reason
	}
	return fmt.Errorf("%w; the store's last error: %s", reason, last.Error())
}
