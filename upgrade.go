package granary

import (
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/shape"
)

// Upgrade takes the named [State] to a new shape, for a change that field names
// alone cannot carry. State starts in shape 0, and fn leads from shape to-1 to
// shape to, which is at most 255:
//
//	HostAccount(NewAccount, granary.Upgrade("ledger", 1, func(old LedgerInDollars) (Ledger, error) {
//		return Ledger{Cents: 100 * old.Dollars}, nil
//	}))
//
// Upgrades chain: each takes the type that the one before returns, and the last
// returns the state's own. They run whenever an older record is loaded or indexed,
// so fn must depend only on its argument. The record changes with the next write.
//
// A grain fails to activate, and its record stays as it is, if fn fails or panics,
// if the record has a field that From lacks, or if no silo knows its shape.
func Upgrade[From, To any](state string, to int, fn func(From) (To, error)) HostOption {
	step := shape.NewStep(to, fn)
	return router.OptionFunc(func(h *router.Hosting) { h.Upgrades = h.Upgrades.With(state, step) })
}
