package transport

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/ident"
)

const (
	// answerBudget bounds the memory of the requests that one [Answer] serves at
	// once. Each counts for its body and answerOverhead, a goroutine's worth.
	answerBudget   = 256 << 20
	answerOverhead = 16 << 10
)

// Ask calls a service of a silo, dialing it if need be, and waits until ctx is
// done. An error that the service's [Answer] returned arrives as text, with
// [ErrLost], since the handler did run.
func (n *Node) Ask(ctx context.Context, to ident.SiloID, s Service, body []byte) ([]byte, error) {
	c, err := n.Conn(ctx, to)
	if err != nil {
		return nil, err
	}
	r, err := c.Call(ctx, s, Message{Body: body}, time.Time{}, nil)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	return bytes.Clone(r.Body), nil
}

// Answer returns a handler that runs serve on a goroutine for each request. The
// body is serve's to keep. Its context ends when the asker gives up, the
// connection ends or [Node.Close] turns abrupt; Close waits for it to return.
func Answer(serve func(ctx context.Context, from ident.SiloID, body []byte) ([]byte, error)) Handler {
	var used atomic.Int64
	return func(req Request) {
		c, id, cost := req.Conn, req.ID, int64(len(req.Body)+answerOverhead)
		if used.Add(cost) > answerBudget {
			used.Add(-cost)
			c.decline(kindRefused, id, causeOverloaded, fmt.Sprintf("the service is at its limit of %d requests or %d MiB",
				answerBudget/answerOverhead, answerBudget>>20))
			return
		}
		body := bytes.Clone(req.Body)
		ctx, cancel := context.WithCancel(c.node.alive)
		c.Track(id, canceller(cancel))
		c.node.running.Go(func() {
			defer used.Add(-cost)
			defer cancel()
			if reply, err := serve(ctx, c.peer, body); err != nil {
				c.decline(kindFailed, id, 0, err.Error())
			} else {
				c.Reply(id, Message{Body: reply})
			}
		})
	}
}

type canceller func()

func (c canceller) Cancel() { c() }
