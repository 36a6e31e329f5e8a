package directory

import (
	"context"

	"github.com/granary/granary/internal/ident"
)

// A Token names a bequeathed entry. The zero Token names none.
//
// No claim's entry is made anew once it has been replaced or removed, and any
// other activation would have had to replace or outlast this one. So whoever
// finds the entry still there knows that the grain has not run since.
type Token struct {
	Silo ident.SiloID
	Seq  uint64
	// View is one that the heir must reach before it asks. A recovery may have
	// been told of the bequeathed claim; if a former owner could then confirm
	// the heir's, that recovery would hear of both and might keep the wrong one.
	View uint64
}

// Bequeath withdraws the claim of an activation that has ended, but leaves its
// entry, so that others still lose to this silo. A recovery may drop the entry.
//
// Afterwards Unregister removes the entry unless an heir has it, and Register
// may claim the grain anew; either voids the token. A claim that was never
// confirmed yields the zero Token.
func (d *Directory) Bequeath(_ ident.GrainID, c *Claim) Token {
	state := c.state.Load()
	if phase := state & phaseMask; phase != phaseConfirmed && phase != phaseUnlisted {
		return Token{}
	}
	c.Hold(state >> phaseBits)
	// Read second: a scan that saw the claim confirmed had brought its view by then.
	return Token{d.self, state >> phaseBits, d.epoch.Load().view}
}

// Inherit is Register, except that it may also replace the entry that from
// names. If direct is true it did, and no activation has run since the bequest.
func (d *Directory) Inherit(ctx context.Context, id ident.GrainID, c *Claim, from Token) (host ident.SiloID, direct bool, err error) {
	if err := d.catchUp(ctx, from.View); err != nil {
		return ident.SiloID{}, false, failure(id, err).err
	}
	out := d.register(ctx, id, c, &from)
	return out.Host, out.Direct, out.err
}
