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
	// took is how long the last commit took.
	took time.Duration
}

// commit gives up on a request that hangs while there is still time for another
// to save the lease, unless the store has just been that slow.
func (h *heart) commit(ctx context.Context, l ledger, op store.Op) (applied bool, err error) {
	began := time.Now()
	applied, err = l.commit(ctx, min(max(3*h.took, 2*beatEvery), storeTimeout), op)
	h.took = time.Since(began)
	return applied, err
}

// pulse writes heartbeats until this life ends.
func (n *Node) pulse() {
	h := heart{version: firstBeat}
	writes := outage{doing: "write a heartbeat"}
	admitted := n.admitted
	for n.life.Err() == nil {
		var err error
		if closed(n.admitted) {
			admitted, err = nil, n.beat(n.life, &h)
		} else {
			err = n.rehearse(n.life, &h)
		}
		if errors.Is(err, errBeatGone) {
			n.mourn()
			return
		}
		n.note(&writes, err)

		pause := storeRetry
		if err == nil {
			n.beaten.raise()
			pause = beatEvery - h.took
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
		applied, err := h.commit(ctx, n.ledger, op)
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
func (n *Node) rehearse(ctx context.Context, h *heart) error {
	_, err := h.commit(ctx, n.ledger, store.Op{Kind: store.Delete, Key: n.ledger.heartbeatKey(n.cfg.Self.ID), If: store.Absent})
	return err
}

// mourn ends the lease and learns why the heartbeat is gone. If the silo was
// barred, reading the log ends its life first.
func (n *Node) mourn() {
	n.lease.end()
	for n.life.Err() == nil {
		if n.catchUp(n.life) == nil {
			n.die(fmt.Errorf("%w: %w", errReplaced, errBeatGone))
		}
	}
}
