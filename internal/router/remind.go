package router

import (
	"context"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/reminder"
)

// Remind brings a grain the hint that a reminder is due. It is not marked idempotent,
// so that a tick which takes its silo down is repeated only after a back-off.
var Remind = NewBuiltin("remind", Traits{}, func(ctx context.Context, a *catalog.Activation, h reminder.Hint) (reminder.Answer, error) {
	return a.Remind(ctx, h)
})

// Hint calls [Remind] from the silo itself.
func (r *Router) Hint(ctx context.Context, grain ident.GrainID, h reminder.Hint) (reminder.Answer, error) {
	return Remind.Call(ctx, &r.origin, grain, h)
}
