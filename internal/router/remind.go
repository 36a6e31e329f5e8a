package router

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/reminder"
)

// Remind brings a grain the hint that a reminder is due. It is not marked idempotent,
// so that a tick which takes its silo down is repeated only after a back-off.
var Remind = NewBuiltin("remind", Traits{}, func(ctx context.Context, a *catalog.Activation, h reminder.Hint) (reminder.Answer, error) {
	return a.Remind(ctx, h)
})

// Hint calls [Remind] from the silo itself. One that is refused because this silo is
// stopping comes to nothing: the tick stays due, and has not failed.
func (r *Router) Hint(ctx context.Context, grain ident.GrainID, h reminder.Hint) (reminder.Answer, error) {
	answer, err := Remind.Call(ctx, &r.origin, grain, h)
	if r.life.Load().draining.Load() && errors.Is(err, fault.ErrNotRun) && errors.Is(err, fault.ErrStopped) {
		return reminder.Answer{}, nil
	}
	return answer, err
}
