package router

import (
	"context"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
)

// Remind brings a grain the hint that the named reminder is due, and reports whether
// it ticked. It is not marked idempotent, so that a tick which takes its silo down
// is repeated only after a back-off.
var Remind = NewBuiltin("remind", Traits{}, func(ctx context.Context, a *catalog.Activation, name string) (bool, error) {
	return a.Remind(ctx, name)
})

// Hint calls [Remind] from the silo itself.
func (r *Router) Hint(ctx context.Context, grain ident.GrainID, name string) (ticked bool, err error) {
	return Remind.Call(ctx, &r.origin, grain, name)
}
