// Package directory records which silo hosts each grain, so that no grain runs
// on two. Its entries are spread over the members by a hash ring, and follow
// the ring from view to view. docs/directory.md describes the protocol.
package directory

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// Config connects a Directory to its silo.
type Config struct {
	Self ident.SiloID
	// AtLeast makes membership catch up. When it returns, OnView has been called
	// with that view or a later one.
	AtLeast func(ctx context.Context, number uint64) (*membership.View, error)
	// Ask reaches the peer's Serve. It may fail, hang until ctx ends, or deliver
	// the request late or twice.
	Ask func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error)
	// Claims walks the silo's activation table. It must see every claim that is
	// present for the whole walk.
	Claims iter.Seq2[ident.GrainID, *Claim]
	// Logger may be nil.
	Logger *slog.Logger
}

// A Directory is one silo's part of the cluster's directory.
//
// The invariant: an owner whose grants can still be confirmed has, in its open
// ranges, an entry for every confirmed claim of a live silo. As it grants a
// grain only where no other live silo has the entry, no two silos hold
// confirmed claims to one grain.
//
// A range passes from view to view in one of three ways, and each keeps the
// invariant. It stays with its owner. Or it is handed off: the old owner stops
// granting before it seals the entries, and the new one opens the range only
// when it has them all. Or it is recovered: every live member reports its
// confirmed claims, having first raised its watermark so that no grant of an
// earlier view can be confirmed any more (see [Claim]). A former owner that is
// cut off, or far behind, may then grant what it likes.
type Directory struct {
	cfg  Config
	self ident.SiloID
	log  *slog.Logger

	partition
	scanner scanner

	claims      atomic.Uint64 // the last claim's sequence number
	watermark   atomic.Uint64 // the latest view whose recovery has scanned this silo
	removals    atomic.Int64
	warnDropped sync.Once

	mu      sync.Mutex
	steward steward
	changed chan struct{} // closed by announce

	ctx      context.Context
	cancel   context.CancelFunc
	spawning sync.RWMutex // orders spawn and stop
	tasks    sync.WaitGroup
}

// New returns a directory that serves from its first OnView.
func New(cfg Config) *Directory {
	d := &Directory{cfg: cfg, self: cfg.Self, log: cfg.Logger, steward: steward{self: cfg.Self}, changed: make(chan struct{})}
	if d.log == nil {
		d.log = slog.New(slog.DiscardHandler)
	}
	d.scanner = scanner{d: d, kept: make(map[uint64]*report)}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.epoch.Store(&epoch{})
	return d
}

// OnView adopts a view. Calls are serial and ascending, and the first view
// contains this silo. A later one that lacks it stops the directory.
func (d *Directory) OnView(v *membership.View) {
	if v.Member(d.self) == nil {
		d.stop()
		return
	}
	d.step(func(s *steward) []*move { return s.adopt(v) })
}

// step feeds the steward an event, publishes its state and starts its moves.
func (d *Directory) step(event func(*steward) []*move) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return // a move that was cut short must not open its ranges
	}
	start := event(&d.steward)
	d.publish()
	for _, m := range start {
		d.spawn(func() { d.perform(m) })
	}
	d.announce()
}

// publish starts a new epoch if the view or the open ranges have changed.
func (d *Directory) publish() {
	last, s := d.epoch.Load(), &d.steward
	now := &epoch{last.number + 1, s.view.Number, s.ring, s.owned.minus(s.locked()), last.links}
	if last.links != nil && now.view == last.view {
		if !slices.Equal(now.open, last.open) {
			d.epoch.Store(now)
		}
		return
	}
	now.links = make(map[ident.SiloID]*link, len(s.view.Members))
	for _, m := range s.view.Members {
		l := last.links[m.ID]
		if l == nil {
			l = &link{d: d, to: m.ID}
			l.ctx, l.cut = context.WithCancel(d.ctx)
		}
		now.links[m.ID] = l
	}
	d.epoch.Store(now)

	deaths := false
	for id, l := range last.links {
		if !now.alive(id) {
			l.cut()
			deaths = true
		}
	}
	if deaths {
		d.spawn(d.purge)
	}
}

// announce wakes every await. The caller holds d.mu.
func (d *Directory) announce() {
	close(d.changed)
	d.changed = make(chan struct{})
}

// await waits until done, which it calls with d.mu held, returns true.
func (d *Directory) await(ctx context.Context, done func() bool) error {
	for d.ctx.Err() == nil {
		d.mu.Lock()
		ok, changed := done(), d.changed
		d.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-d.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fault.ErrStopped
}

// catchUp returns once this silo has a view, numbered at least view.
func (d *Directory) catchUp(ctx context.Context, view uint64) error {
	if d.epoch.Load().links == nil {
		if err := d.await(ctx, func() bool { return d.steward.view != nil }); err != nil {
			return err
		}
	}
	if d.ctx.Err() == nil && d.epoch.Load().view < view {
		if _, err := d.cfg.AtLeast(ctx, view); err != nil {
			return fmt.Errorf("catching up with view %d: %w", view, err)
		}
	}
	reached := d.epoch.Load().view >= view
	switch {
	case d.ctx.Err() != nil:
		return fault.ErrStopped
	case !reached:
		return fmt.Errorf("membership has not delivered view %d", view)
	}
	return nil
}

// Owner returns the silo that holds a grain's entry in the current view. It is
// zero before the first.
func (d *Directory) Owner(id ident.GrainID) ident.SiloID {
	return d.epoch.Load().ring.owner(ident.Hash(id))
}

// Flush waits until the queued unregistrations are done, and every range that
// this silo has given up has been fetched or is no longer wanted. A silo that
// stops gracefully calls it once it has seen itself draining.
func (d *Directory) Flush(ctx context.Context) error {
	return d.await(ctx, func() bool { return d.removals.Load() == 0 && len(d.steward.offers) == 0 })
}

// Settle waits until the partition holds exactly its ranges of the current
// view, and no unregistration is queued.
func (d *Directory) Settle(ctx context.Context) error {
	return d.await(ctx, func() bool { return d.steward.view != nil && len(d.steward.moves) == 0 && d.removals.Load() == 0 })
}

// Close fails every waiting request and waits for the directory's goroutines.
func (d *Directory) Close() {
	d.stop()
	d.tasks.Wait()
	d.scanner.close()
}

// stop closes every range, so that operations leave the fast path and fail.
func (d *Directory) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spawning.Lock()
	d.cancel()
	d.spawning.Unlock()
	last := *d.epoch.Load()
	last.open = nil
	d.epoch.Store(&last)
}

// spawn runs task in the background, unless the directory has stopped.
func (d *Directory) spawn(task func()) {
	d.spawning.RLock()
	defer d.spawning.RUnlock()
	if d.ctx.Err() == nil {
		d.tasks.Go(task)
	}
}
