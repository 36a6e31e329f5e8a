package membership

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/store"
)

// Observe returns a node that follows the views without being in them. It only
// reads the store, and no member knows of it. It never joins, so of cfg it uses
// Table, Cluster, OnView and Logger, and its lease never holds. OnView receives
// every view, and numbers start again if the store's records are replaced.
//
// It outlasts any failure of the store but its closing, which [Node.Evicted] reports.
func Observe(ctx context.Context, cfg Config) (*Node, error) {
	n := New(cfg)
	close(n.admitted)
	n.spawn(func() { n.follow(n.observe) })
	n.spawn(n.heedSuspects)
	if _, err := n.Refresh(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// observe is an observer's [Node.read].
func (n *Node) observe() error {
	current := n.roster.Load()
	if current == nil {
		current = new(roster)
	} else if len(current.Entries) == 0 {
		pause.For(n.open, storeRetry) // every call that waits for a silo asks for reads
	}
	rosters, err := n.ledger.since(n.open, current)
	if errors.Is(err, errReplaced) {
		current = new(roster)
		if rosters, err = n.ledger.since(n.open, current); err == nil {
			n.show(current.view())
		}
	}
	if hopeless(err) && !errors.Is(err, store.ErrClosed) {
		return errors.New(err.Error()) // it would end a member's life, but an observer has none to lose
	}
	if err != nil {
		return err
	}
	if current.Revision == 0 && len(rosters) > 0 {
		rosters = rosters[len(rosters)-1:] // the rest is history
	}
	for _, current = range rosters {
		if current.View != n.View().Number {
			n.show(current.view())
		}
	}
	n.roster.Store(current)
	return nil
}

// heedSuspects reads the log sooner while silos fail to answer, since the view
// that explains it may be there already.
func (n *Node) heedSuspects() {
	for {
		select {
		case <-n.suspects:
		case <-n.open.Done():
			return
		}
		n.behind.raise()
		pause.For(n.open, storeRetry)
		for len(n.suspects) > 1 {
			<-n.suspects
		}
	}
}
