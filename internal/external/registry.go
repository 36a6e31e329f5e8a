// Package external gives a user's directory, which only compares and swaps, the
// methods and the promise of the built-in one.
package external

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// Config connects a Registry to its silo.
type Config struct {
	Self      ident.SiloID
	Cluster   string
	Directory public.Directory
	// Sweepers, if set, picks the members that can sweep the directory of the entries
	// of dead silos, whatever their type. This silo does while it is the first of them.
	Sweepers func(membership.Member) bool
	// View returns the silo's latest view.
	View func() *membership.View
	// Refresh returns a view that holds every live silo that joined before the call.
	Refresh func(ctx context.Context) (*membership.View, error)
	// Logger may be nil.
	Logger *slog.Logger
}

// A Registry is one silo's use of one directory. The silo must have at most one
// claim to a grain at a time, and so at most one Registry for the grain's type.
//
// A grain runs only while its claim's entry is in the directory. A swap expects
// no entry, or one whose activation has ended for good: a dead silo's, a
// bequeathed one, or an earlier one of this silo. So however late it lands, it
// displaces no running grain.
//
// Every attempt writes a token of its own, so an entry that has gone never
// returns. A bequeathed entry that is still there thus proves that nothing has
// run since.
type Registry struct {
	cfg      Config
	attempts atomic.Uint64
	dead     graveyard
	removals removals

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
}

// A token is an attempt's number above this bit, which says that the attempt
// expected a bequeathed entry. Reading the entry back then tells how it came.
const inherited = 1

var errContended = errors.New("its swap is refused, though no live silo holds it")

// New returns a registry. Its owner must close it.
func New(cfg Config) *Registry {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	r := &Registry{cfg: cfg}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if lister, ok := cfg.Directory.(public.Lister); ok && cfg.Sweepers != nil {
		r.removals.tasks.Go(func() { r.keepSwept(lister) })
	}
	return r
}

// Lookup returns a grain's host, or the zero ID if it has none that is alive.
func (r *Registry) Lookup(ctx context.Context, id ident.GrainID) (host ident.SiloID, err error) {
	err = r.retry(ctx, id, func(ctx context.Context) error {
		held, err := r.get(ctx, id)
		if err == nil {
			host, err = r.liveHost(ctx, held)
		}
		return err
	})
	return host, err
}

// Register claims a grain for this silo and returns its host. If that is this
// silo, the grain may run until Unregister; if not, the claim has lost.
func (r *Registry) Register(ctx context.Context, id ident.GrainID, c *directory.Claim) (ident.SiloID, error) {
	host, _, err := r.Inherit(ctx, id, c, directory.Token{})
	return host, err
}

// Inherit is Register, except that it may also replace the entry that from
// names. If direct is true it did, and no activation has run since the bequest.
func (r *Registry) Inherit(ctx context.Context, id ident.GrainID, c *directory.Claim, from directory.Token) (host ident.SiloID, direct bool, err error) {
	if v := r.cfg.View(); v == nil || v.Member(r.cfg.Self) == nil {
		// Others would take its entry for a dead silo's.
		return host, false, fault.NotRun("directory entry of %v: %w: it is not a member of the cluster", id, fault.ErrStopped)
	}
	bequest := public.Entry{Silo: from.Silo.String(), Token: from.Seq}
	g := registration{Registry: r, id: id, bequest: bequest, expected: bequest}
	if err := r.retry(ctx, id, g.attempt); err != nil {
		if g.last != 0 {
			r.remove(removal{id: id, token: g.last, unsure: true})
		}
		return host, false, err
	}
	if g.won != 0 {
		c.Hold(g.won)
	}
	return g.host, g.won&inherited != 0, nil
}

// A registration is what one call of Inherit keeps between its attempts.
type registration struct {
	*Registry
	id                ident.GrainID
	bequest, expected public.Entry
	first, last, won  uint64 // tokens
	host              ident.SiloID
}

// attempt swaps before it reads, since the first guess is mostly right.
func (g *registration) attempt(ctx context.Context) error {
	g.last = g.attempts.Add(1) << 1
	if g.expected == g.bequest && g.bequest != (public.Entry{}) {
		g.last |= inherited
	}
	if g.first == 0 {
		g.first = g.last
	}
	swapped, swapErr := g.swap(ctx, g.id, g.expected, g.entry(g.last))
	switch {
	case swapped:
		g.host, g.won = g.cfg.Self, g.last
		return nil
	case errors.Is(swapErr, fault.ErrPanic):
		return swapErr
	}

	held, err := g.get(ctx, g.id)
	switch mine := held.Silo == g.cfg.Self.String(); {
	case err != nil:
		return err
	case mine && held.Token >= g.first: // an attempt landed unanswered
		g.host, g.won = g.cfg.Self, held.Token
		return nil
	case !mine && held != g.bequest:
		if g.host, err = g.liveHost(ctx, held); err != nil || !g.host.IsZero() {
			return err
		}
	}
	g.expected = held
	if swapErr != nil {
		return swapErr
	}
	return errContended
}

func (r *Registry) entry(token uint64) public.Entry {
	return public.Entry{Silo: r.cfg.Self.String(), Token: token}
}

// Bequeath returns the token of a claim whose activation has ended. The entry
// stays until an heir, Unregister or Register replaces it.
func (r *Registry) Bequeath(_ ident.GrainID, c *directory.Claim) directory.Token {
	if token := c.Held(); token != 0 {
		return directory.Token{Silo: r.cfg.Self, Seq: token}
	}
	return directory.Token{}
}

// Unregister withdraws a claim, after its activation's last request has ended.
// It never blocks: the entry is removed in the background. If the claim holds none,
// so is any that an earlier attempt has left, since a swap can land however late.
func (r *Registry) Unregister(id ident.GrainID, c *directory.Claim) {
	if token := c.Release(); token != 0 {
		r.remove(removal{id: id, token: token})
	} else {
		r.remove(removal{id: id, token: r.attempts.Load()<<1 | inherited, unsure: true})
	}
}

// Close fails every waiting request, drops the queued removals, and waits for
// the registry's goroutines.
func (r *Registry) Close() {
	r.removals.mu.Lock() // no worker starts from here on
	r.cancel()
	r.removals.mu.Unlock()
	r.removals.tasks.Wait()
}
