// Package pause waits between attempts, for as long as a context lets it.
package pause

import (
	"context"
	"time"
)

// For waits until d has passed or ctx ends, and reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
