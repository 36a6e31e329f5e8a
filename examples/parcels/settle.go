package main

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary"
)

// settle repeats a call that the runtime has failed, for a few seconds at most,
// and reports whether an earlier attempt may have run.
//
// Any call can be repeated after ErrNotRun. After ErrUnknownOutcome it must be
// harmless to run twice: a read, or a write that the grain recognises, as Record
// does. Looking first and writing if nothing is there would not do, since the
// first attempt may still be on its way.
func settle[T any](ctx context.Context, call func() (T, error)) (result T, mayHaveRun bool, err error) {
	const firstPause, longestPause = 10 * time.Millisecond, 2 * time.Second
	for pause := firstPause; ; pause *= 2 {
		result, err = call()
		switch {
		case errors.Is(err, granary.ErrUnknownOutcome):
			mayHaveRun = true // say, its silo died between the write and the reply
		case errors.Is(err, granary.ErrNotRun):
			// nothing happened
		default:
			return result, mayHaveRun, err // the grain's own answer
		}
		if pause > longestPause {
			return result, mayHaveRun, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return result, mayHaveRun, err
		}
	}
}
