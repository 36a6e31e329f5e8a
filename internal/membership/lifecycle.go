package membership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/store"
)

// Join makes the silo a member, and returns with its lease held. It first
// waits until each member has answered and called back, or has been evicted.
// If a live one does neither, the error matches [ErrUnreachable]. After a
// failure the node is closed, and is in no view.
func (n *Node) Join(ctx context.Context) error {
	if n.started.Swap(true) || !n.enter() {
		return errors.New("a membership node can join only once, and not after it is closed")
	}
	err := n.join(ctx)
	n.tasks.Done()
	if err != nil {
		n.Close()
		return fmt.Errorf("join cluster %s: %w", ident.Printable(n.cfg.Cluster), err)
	}
	return nil
}

func (n *Node) join(ctx context.Context) error {
	if n.cfg.Self.ID.IsZero() {
		return errors.New("the silo has no ID")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := n.locks.hold(n.cfg.Self.ID); err != nil {
		n.log.Warn("this silo has no lock file, so a crash will take seconds to notice", "error", err)
	}
	n.spawn(func() { n.follow(n.read) })
	n.live()

	err := n.lease.Wait(ctx)
	if err == nil {
		n.spawn(n.locks.sweep)
		return nil
	}
	if errors.Is(err, ErrLeaseEnded) {
		<-n.life.Done()
		err = context.Cause(n.life)
	} else if obstacle := n.obstacle.Load(); obstacle != nil {
		err = fmt.Errorf("%w: %w", err, *obstacle)
	}

	ctx, cancel := context.WithTimeout(n.open, storeTimeout)
	defer cancel()
	if undone := n.withdraw(ctx); undone != nil {
		n.log.Warn("a failed join could not be undone; the members will evict whatever is left of it", "error", undone)
	}
	return err
}

// live starts pulse and detect, unless this life has ended. It shares a lock with
// end, so that whoever has ended the life and waits for the loops misses neither.
func (n *Node) live() {
	n.mu.Lock()
	if n.life.Err() == nil {
		n.living.Go(n.pulse)
		n.living.Go(n.detect)
	}
	n.mu.Unlock()
	n.spawn(n.living.Wait)
}

// Drain writes a view in which the silo is draining, and returns once OnView
// has received it. If ctx ends first, the write goes on in the background.
func (n *Node) Drain(ctx context.Context) error {
	if !closed(n.admitted) {
		return errors.New("a silo that has not joined cannot drain")
	}
	err := n.announceDrain(ctx)
	if err != nil {
		// The silo turns grains away from now on, so peers must stop sending them.
		n.spawn(func() { _ = n.announceDrain(n.life) }) // it fails only with the life
	}
	return err
}

func (n *Node) announceDrain(ctx context.Context) error {
	ctx, cancel := within(ctx, n.life)
	defer cancel()
	self := n.cfg.Self.ID
	r, _, err := n.amend(ctx, func(r *roster) (change, bool) {
		i, _ := r.index(self)
		return change{Drain: self}, r.isLive(self) && !r.Entries[i].Draining
	})
	if n.life.Err() != nil {
		return ErrLeaseEnded
	}
	if err != nil {
		return fmt.Errorf("announce that the silo is draining: %w", err)
	}
	n.spawn(func() { n.tell(n.open, r) })
	return nil
}

// Leave ends the lease, deletes the fence, writes a view without the silo and
// tells its peers. It closes the node even if it fails; the peers then evict it.
func (n *Node) Leave(ctx context.Context) error {
	defer n.Close()
	ctx, cancel := within(ctx, n.open)
	defer cancel()
	if err := n.withdraw(ctx); err != nil {
		return fmt.Errorf("leave cluster %s: %w", ident.Printable(n.cfg.Cluster), err)
	}
	return nil
}

// withdraw ends this life and takes it out of the roster, if it got that far.
func (n *Node) withdraw(ctx context.Context) error {
	n.end(ErrLeaseEnded)
	n.living.Wait()
	if n.roster.Load() == nil {
		return nil
	}
	// A join may still be on its way to the store. Any change stops it.
	r, _, err := n.amend(ctx, func(r *roster) (change, bool) { return change{}, n.unsettledIn(r) })
	self := n.cfg.Self.ID
	if err != nil || !r.has(self) {
		return err
	}
	if err := n.fenceSelf(ctx); err != nil {
		return err
	}
	r, _, err = n.amend(ctx, func(r *roster) (change, bool) { return change{Drop: []ident.SiloID{self}}, r.has(self) })
	if err == nil {
		n.tell(ctx, r)
	}
	return err
}

// unsettledIn reports whether an attempt to join may have landed after r.
func (n *Node) unsettledIn(r *roster) bool { return r != nil && r.Revision < n.unsettled.Load() }

func (n *Node) fence(ctx context.Context, id ident.SiloID) error {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	if err := n.cfg.Fence(ctx, id); err != nil {
		return fmt.Errorf("delete the fence of %s: %w", ident.Printable(id.String()), err)
	}
	return nil
}

func (n *Node) fenceSelf(ctx context.Context) error {
	for failures := 1; ; failures++ {
		err := n.fence(ctx, n.cfg.Self.ID)
		if err == nil || errors.Is(err, store.ErrClosed) {
			return err
		}
		if !pause.For(ctx, backoff(firstRetry, failures)) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// amend logs what plan asks for, until it reaches a roster that needs nothing.
// It reports whether that is known to be this silo's own doing.
func (n *Node) amend(ctx context.Context, plan func(*roster) (c change, needed bool)) (_ *roster, authored bool, err error) {
	for failures := 1; ; failures++ {
		r := n.roster.Load()
		c, needed := plan(r)
		switch {
		case !needed:
			return r, failures > 1 && err == nil, nil
		case hopeless(err):
			return nil, false, err
		case ctx.Err() != nil:
			return nil, false, errors.Join(context.Cause(ctx), err)
		}
		err = n.attempt(ctx, proposal{base: r, change: c}, failures)
	}
}

// attempt tries to log p, and then catches up. If it fails, which makes that
// many failures in a row, it first pauses at random, to part rival writers.
func (n *Node) attempt(ctx context.Context, p proposal, failures int) error {
	err := n.commit(ctx, p)
	if err != nil {
		pause.For(ctx, time.Millisecond+rand.N(backoff(4*time.Millisecond, failures)))
	}
	if readErr := n.catchUp(ctx); err == nil || hopeless(readErr) {
		return readErr
	}
	return err
}

func (n *Node) commit(ctx context.Context, p proposal) error {
	if p.Join == nil {
		return n.ledger.log(ctx, p)
	}
	earlier := n.unsettled.Swap(p.base.Revision + 1)
	err := n.ledger.log(ctx, p)
	if errors.Is(err, errOvertaken) || hopeless(err) {
		n.unsettled.Store(earlier)
	}
	return err
}
