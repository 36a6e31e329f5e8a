package directory

import (
	"context"
	"sync/atomic"

	"github.com/granary/granary/internal/ident"
)

// A Claim is one activation's right to run its grain. The zero value is ready.
// It must be reachable through [Config.Claims] before Register is called, and
// stay so until Unregister.
//
// A grant may be in flight while a new owner's recovery scans this silo. The
// scan must then report the claim or void the grant, and two steps on each
// side see to it:
//
//	confirm: mark granted; if the watermark is not above the grant, swap to confirmed
//	scan:    raise the watermark; swap granted to pending; report if confirmed
//
// If confirm read the old watermark, its mark came before the scan's visit, and
// the two swaps decide between them.
type Claim struct {
	// state is a sequence number above phaseBits of phase.
	state atomic.Uint64
	// position spares a scan the hashing of every key.
	position atomic.Uint64
}

const (
	phasePending = iota
	phaseGranted
	phaseConfirmed
	// phaseUnlisted has an entry that no recovery should rebuild: it is
	// bequeathed, or kept in another directory.
	phaseUnlisted

	phaseBits = 2
	phaseMask = 1<<phaseBits - 1
)

// Hold records the number, from 1 to 1<<62 - 1, of the claim's entry in another
// directory. No recovery reports such a claim.
func (c *Claim) Hold(seq uint64) { c.state.Store(seq<<phaseBits | phaseUnlisted) }

// Held returns the number of the claim's entry, or 0.
func (c *Claim) Held() uint64 { return c.state.Load() >> phaseBits }

// Release empties the claim, and returns what it held.
func (c *Claim) Release() uint64 { return c.state.Swap(0) >> phaseBits }

// confirm accepts a grant made in the given view, unless a recovery of a later
// view may have missed it.
func (c *Claim) confirm(seq, view uint64, watermark *atomic.Uint64) bool {
	pending := seq << phaseBits
	c.state.Store(pending | phaseGranted)
	if view < watermark.Load() {
		c.state.Store(pending)
		return false
	}
	return c.state.CompareAndSwap(pending|phaseGranted, pending|phaseConfirmed)
}

// inspect is a scan's visit. It voids a grant that is about to be confirmed.
func (c *Claim) inspect() (seq uint64, confirmed bool) {
	state := c.state.Load()
	if state&phaseMask == phaseGranted && !c.state.CompareAndSwap(state, state&^phaseMask) {
		state = c.state.Load()
	}
	return state >> phaseBits, state&phaseMask == phaseConfirmed
}

// Register claims a grain for this silo and returns its host. If that is this
// silo, the grain may run until Unregister; if not, the claim has lost.
//
// It retries until ctx ends. After an error no entry remains for the claim.
func (d *Directory) Register(ctx context.Context, id ident.GrainID, c *Claim) (host ident.SiloID, err error) {
	out := d.register(ctx, id, c, nil)
	return out.Host, out.err
}

func (d *Directory) register(ctx context.Context, id ident.GrainID, c *Claim, from *Token) outcome {
	register, position := op{opRegister, id, d.claims.Add(1), from}, ident.Hash(id)
	c.position.Store(position)
	for {
		out := d.resolve(ctx, register, position)
		if out.err != nil || out.Host != d.self || c.confirm(register.Seq, out.view, &d.watermark) {
			return out
		}
	}
}

// Unregister withdraws a claim, after its activation's last request has ended.
// It never blocks: an entry that is not at hand is removed in the background.
// It does nothing to a claim that has lost, failed or been withdrawn.
func (d *Directory) Unregister(id ident.GrainID, c *Claim) {
	if seq := c.Release(); seq != 0 {
		d.remove(removal(id, seq), c.position.Load())
	}
}

// Lookup returns a grain's host, or the zero ID if it has none that is alive.
// It retries until ctx ends.
func (d *Directory) Lookup(ctx context.Context, id ident.GrainID) (ident.SiloID, error) {
	out := d.resolve(ctx, op{Kind: opLookup, Grain: id}, ident.Hash(id))
	return out.Host, out.err
}
