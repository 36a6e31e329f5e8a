package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/store"
)

var errBeatGone = errors.New("the heartbeat is not the one that this silo wrote")

// A heart is the state of a silo's own heartbeat.
type heart struct {
	// version and stored are the version and count last known to be in the store.
	version store.Version
	stored  uint64
	count   uint64
}

// pulse writes heartbeats until this life ends.
func (n *Node) pulse() {
	h := heart{version: firstBeat}
	writes := outage{doing: "write a heartbeat"}
	admitted := n.admitted
	var took time.Duration
	for n.life.Err() == nil {
		// A request that hangs is given up while there is still time for another
		// to save the lease, unless the store has just been that slow.
		ctx, cancel := context.WithTimeout(n.life, min(max(3*took, 2*beatEvery), storeTimeout))
		began := time.Now()
		var err error
		if closed(n.admitted) {
			admitted, err = nil, n.beat(ctx, &h)
		} else {
			err = n.rehearse(ctx)
		}
		cancel()
		took = time.Since(began)
		if errors.Is(err, errBeatGone) {
			n.mourn()
			return
		}
		n.note(&writes, err)

		pause := storeRetry
		if err == nil {
			n.beaten.raise()
			pause = beatEvery - took
		}
		select {
		case <-time.After(pause):
		case <-admitted:
		case <-n.life.Done():
		}
	}
}

// beat renews the lease.
//
// An attempt that failed may have landed, or may land yet. That is harmless:
// it earns no lease, and only makes watchers wait longer. The next attempt then
// fails its condition, and recognises the record by its count.
func (n *Node) beat(ctx context.Context, h *heart) error {
	key := n.ledger.heartbeatKey(n.cfg.Self.ID)
	for {
		h.count++
		op, err := put(key, heartbeat{h.count, *n.report.Load()}, h.version, store.NewVersion())
		if err != nil {
			return err
		}
		sent := time.Now()
		applied, err := store.Apply(ctx, n.cfg.Table, op)
		if err != nil {
			return err
		}
		if applied {
			h.version, h.stored = op.Version, h.count
			n.lease.renew(sent)
			return nil
		}
		rec, err := n.ledger.get(ctx, key)
		if err != nil {
			return err
		}
		found, err := decode[heartbeat](rec)
		if err != nil || found.Count <= h.stored {
			return errBeatGone
		}
		h.version, h.stored = rec.Version, found.Count
	}
}

// rehearse stands in for a joiner's heartbeat: it shows that the store takes
// commits, and leaves nothing there even if it lands late.
func (n *Node) rehearse(ctx context.Context) error {
	_, err := store.Apply(ctx, n.cfg.Table, store.Op{Kind: store.Delete, Key: n.ledger.heartbeatKey(n.cfg.Self.ID), If: store.Absent})
	return err
}

// mourn ends the lease and learns why the heartbeat is gone. If the silo was
// barred, reading the log ends its life first.
func (n *Node) mourn() {
	n.lease.end()
	for n.catchUp(n.life) != nil && n.life.Err() == nil {
	}
	n.die(fmt.Errorf("%w: %w", errReplaced, errBeatGone))
}
