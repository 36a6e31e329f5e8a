package granary

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/erase"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/router"
)

// Delete removes the grain's states, their index entries and its reminders in one
// commit. That includes stored states which this code does not declare or cannot read.
// It needs the turn, and waits and fails like [State.Write].
//
// Each [State] is then as after Clear, timers stop, and the activation ends with
// [ReasonDeleted] once its open requests have. Until then its writes are refused, so
// that nothing it remembers comes back. The next call finds a grain that was never written.
func (g *Grain) Delete(context.Context) error {
	_, err := erase.Active(g.activation())
	return err
}

// Delete does what [Grain.Delete] does from outside, and reports whether the store
// held anything of the grain. It is a call, and takes its turn among the grain's
// others, but filters do not see it. Some silo must host the type; c need not know it.
//
// It also deletes a grain that fails to activate, as with a record that cannot be read.
func Delete(ctx context.Context, c Caller, id GrainID) (found bool, err error) {
	if c == nil || c == (*Silo)(nil) || c == (*Client)(nil) {
		return false, fault.NotRun("granary: deleting %v: the caller is nil", id)
	}
	found, err = erase.Method.Call(ctx, router.OriginOf(c), id, struct{}{})
	if err != nil && !errors.Is(err, ErrNotRun) && !errors.Is(err, ErrUnknownOutcome) {
		err = fault.NotRun("%w", err) // a refusal, whose outcome the call removed; a failed write discards
	}
	return found, err
}
