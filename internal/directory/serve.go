package directory

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

// Serve answers a request that a peer passed to its [Config.Ask]. It may block,
// and may be called before the first OnView.
func (d *Directory) Serve(ctx context.Context, from ident.SiloID, body []byte) ([]byte, error) {
	req, err := codec.Unmarshal[request](body)
	if err != nil {
		return nil, fmt.Errorf("malformed directory request: %w", err)
	}
	if req.Batch == nil {
		// The others wait, and must not outlast a sender that has given up.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, longestAskTimeout)
		defer cancel()
	}
	r, err := d.handle(ctx, from, req)
	if err != nil {
		return nil, err
	}
	return codec.Marshal(r)
}

func (d *Directory) handle(ctx context.Context, from ident.SiloID, req request) (reply, error) {
	if err := d.catchUp(ctx, req.View); err != nil {
		return reply{}, err
	}
	l := d.epoch.Load().links[from]
	switch {
	case l == nil:
		return reply{}, fmt.Errorf("silo %s is not a member of the cluster", ident.Printable(from.String()))
	case req.Batch != nil:
		return d.serveBatch(l, req.View, req.Batch)
	case req.Watch != nil:
		return reply{}, d.await(ctx, func() bool { return d.epoch.Load().number > req.Watch.Epoch })
	case req.Fetch != nil:
		return d.serveFetch(ctx, from, req.View, req.Fetch)
	case req.Ack != nil:
		d.step(func(s *steward) []*move { s.acknowledge(from, req.View); return nil })
		return reply{}, nil
	case req.Scan != nil:
		return d.serveScan(ctx, req.View, req.Scan.Spans.union(nil))
	case req.More != nil:
		return d.scanner.piece(req.More), nil
	default:
		return reply{}, errors.New("unknown kind of directory request")
	}
}

// serveBatch never applies a batch after a later one of the same sender, here
// or at another owner. That keeps a late registration from reviving an entry.
func (d *Directory) serveBatch(sender *link, view uint64, b *batch) (reply, error) {
	sender.inbound.Lock()
	defer sender.inbound.Unlock()
	if b.Number <= sender.received {
		return reply{}, fmt.Errorf("directory batch %d arrived after batch %d", b.Number, sender.received)
	}
	sender.received = b.Number

	now := d.epoch.Load()
	r := reply{View: now.view, Epoch: now.number, Results: make([]result, len(b.Ops))}
	// With a view in between, the sender may have dealt with another owner since.
	if view+1 >= now.view && now.alive(sender.to) {
		for i := range b.Ops {
			r.Results[i] = d.apply(now.view, sender.to, &b.Ops[i], ident.Hash(b.Ops[i].Grain))
		}
	}
	return r, nil
}

func (d *Directory) serveFetch(ctx context.Context, from ident.SiloID, view uint64, f *fetch) (reply, error) {
	var o *offer
	err := d.await(ctx, func() bool {
		o = d.steward.offered(from, view, f.Spans)
		return o == nil || o.sealed
	})
	if err != nil || o == nil {
		return reply{Gone: true}, err
	}
	return pieceOf(o.entries, f.Offset), nil
}

func (d *Directory) serveScan(ctx context.Context, view uint64, set spans) (reply, error) {
	d.step(func(s *steward) []*move {
		d.watermark.Store(max(d.watermark.Load(), view))
		s.supersede(view, set)
		return nil
	})
	return d.scanner.report(ctx, set)
}
