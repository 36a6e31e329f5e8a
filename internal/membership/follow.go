package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/pause"
)

// View returns the newest view that OnView has received, or an empty one,
// numbered 0, before the first.
func (n *Node) View() *View { return n.view.Load() }

// AtLeast returns a view with the given number or a later one, reading the
// store at once if need be. It returns [ErrLeaseEnded] if this life ends first.
func (n *Node) AtLeast(ctx context.Context, number uint64) (*View, error) {
	if v := n.View(); v.Number >= number {
		return v, nil
	}
	n.behind.raise()
	for {
		n.mu.Lock()
		published := n.published
		n.mu.Unlock()
		if v := n.View(); v.Number >= number {
			return v, nil
		}
		select {
		case <-published:
		case <-n.life.Done():
			return nil, ErrLeaseEnded
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Saw notes that a peer has the view with the given number. It never blocks.
func (n *Node) Saw(number uint64) {
	if number > n.View().Number && n.sought.Swap(number) != number {
		n.behind.raise()
	}
}

// A reading is one pass over the log, shared by all who wait for it.
type reading struct {
	done chan struct{}
	err  error
}

// catchUp waits for a reading that begins after the call.
func (n *Node) catchUp(ctx context.Context) error {
	n.mu.Lock()
	if n.nextRead == nil {
		n.nextRead = &reading{done: make(chan struct{})}
	}
	r := n.nextRead
	n.mu.Unlock()
	n.behind.raise()
	select {
	case <-r.done:
		return r.err
	case <-n.open.Done():
		return ErrLeaseEnded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// follow reads the log whenever it is told of news, and once a beat in case it
// was not told.
func (n *Node) follow(read func() error) {
	reads := outage{doing: "read membership"}
	poll := time.NewTimer(beatEvery)
	defer poll.Stop()
	for n.open.Err() == nil {
		n.mu.Lock()
		waiting := n.nextRead
		n.nextRead = nil
		n.mu.Unlock()

		err := read()
		n.note(&reads, err)
		if waiting != nil {
			waiting.err = err
			close(waiting.done)
		}
		if err != nil {
			pause.For(n.open, storeRetry)
			continue
		}
		poll.Reset(beatEvery)
		select {
		case <-n.behind:
		case <-poll.C:
		case <-n.open.Done():
		}
	}
}

func (n *Node) read() error {
	current := n.roster.Load()
	if current == nil {
		current = new(roster)
	}
	rosters, err := n.ledger.since(n.open, current)
	if err != nil {
		return err
	}
	self := n.cfg.Self.ID
	for _, r := range rosters {
		switch {
		case r.isLive(self):
			n.publish(r)
		case closed(n.admitted) || r.has(self):
			n.die(errEvicted)
		case n.unsettledIn(current) && r.Revision > current.Revision+1:
			// It may have been in the views that it skipped, and must not return.
			n.die(errors.New("the silo fell too far behind to learn whether it had joined"))
		}
		current = r
	}
	if n.roster.Swap(current) != current {
		n.revised.raise()
	}
	return nil
}

func (n *Node) publish(r *roster) {
	if r.View == n.View().Number || n.life.Err() != nil {
		return
	}
	n.show(r.view())
	if !closed(n.admitted) {
		// Whoever learns of the admission must find the silo in the roster.
		n.roster.Store(r)
		close(n.admitted)
		n.revised.raise()
	}
}

func (n *Node) show(v *View) {
	n.cfg.OnView(v)
	n.view.Store(v)
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.published)
	n.published = make(chan struct{})
}

// An outage is a run of failures of one kind of request to the store.
type outage struct {
	doing  string
	since  time.Time
	warned bool
}

// note takes the result of a request. A member waits out any outage, with one
// warning; a joiner gives up on a long one.
func (n *Node) note(o *outage, err error) {
	if err == nil {
		if o.warned {
			n.log.Info("the store is back", "able_to", o.doing, "after", time.Since(o.since))
		}
		*o = outage{doing: o.doing}
		return
	}
	if n.life.Err() != nil {
		return
	}
	if o.since.IsZero() {
		o.since = time.Now()
	}
	err = fmt.Errorf("%s: %w", o.doing, err)
	n.obstacle.Store(&err)
	switch lasted := time.Since(o.since); {
	case hopeless(err), lasted >= silenceLimit && !closed(n.admitted):
		n.die(err)
	case lasted >= longestGap && !o.warned:
		o.warned = true
		n.log.Warn("the store is failing; calls may wait until it is back", "error", err)
	}
}
