package membership

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/granary/granary/internal/ident"
)

// A message's first byte is its kind. Bytes beyond those described are ignored.
const (
	// ping asks for an empty reply.
	ping byte = iota + 1
	// greeting asks to be pinged. The reply is empty, or says why that failed.
	greeting
	// hint is followed by a revision of the log, as a uvarint. It only prompts
	// a read: views come from the store alone.
	hint
)

var errNoCallBack = errors.New("it cannot reach this silo")

// Serve answers a peer's [Config.Ask]. It may itself call Ask and wait for
// seconds, so it must not run on a connection's reader.
func (n *Node) Serve(ctx context.Context, from ident.SiloID, body []byte) ([]byte, error) {
	if n.open.Err() != nil {
		return nil, ErrLeaseEnded
	}
	if len(body) == 0 {
		return nil, errors.New("a membership message is empty")
	}
	switch body[0] {
	case ping:
	case greeting:
		// Sooner than the joiner's own timeout, so that it hears the cause.
		ctx, cancel := context.WithTimeout(ctx, probeTimeout-probeEvery)
		defer cancel()
		if _, err := n.cfg.Ask(ctx, from, []byte{ping}); err != nil {
			return fmt.Appendf(nil, "ping: %v", err), nil
		}
	case hint:
		revision, size := binary.Uvarint(body[1:])
		if size <= 0 {
			return nil, errors.New("a membership hint has no revision")
		}
		if r := n.roster.Load(); r == nil || r.Revision < revision {
			n.behind.raise()
		}
	default:
		return nil, fmt.Errorf("a membership message has the unknown kind %d", body[0])
	}
	return nil, nil
}

// probe returns nil if the peer answers and, when greeted, calls back.
func (n *Node) probe(id ident.SiloID, greet bool) error {
	if n.locks.provesDead(id) {
		return errLockFree
	}
	kind := ping
	if greet {
		kind = greeting
	}
	ctx, cancel := context.WithTimeout(n.life, probeTimeout)
	defer cancel()
	reply, err := n.cfg.Ask(ctx, id, []byte{kind})
	if err == nil && greet && len(reply) > 0 {
		return fmt.Errorf("%w: %s", errNoCallBack, ident.Printable(string(reply)))
	}
	return err
}

// tell hints r's revision to its members, and waits no longer than their own
// polls would take.
func (n *Node) tell(ctx context.Context, r *roster) {
	ctx, cancel := context.WithTimeout(ctx, beatEvery)
	defer cancel()
	var asks sync.WaitGroup
	for _, e := range r.Entries {
		if e.ID != n.cfg.Self.ID {
			asks.Go(func() { _, _ = n.cfg.Ask(ctx, e.ID, binary.AppendUvarint([]byte{hint}, r.Revision)) })
		}
	}
	asks.Wait()
}
