package router

import (
	"context"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/transport"
)

// A link stands in for the context of a caller on another silo, and leads
// deadlock probes back to it. For a one-way call it leads nowhere.
type link struct {
	context.Context
	life *Life
	conn *transport.Conn
	id   uint64
}

type probeMessage struct {
	// Call is the ID, on this connection, of the call that the probe goes back along.
	Call  uint64
	Probe scheduler.Probe
}

// Probe implements [scheduler.Waiter].
func (k *link) Probe(p scheduler.Probe) {
	if k.id == 0 {
		return
	}
	k.life.router.Pool.Go(gopool.Func(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		body, _ := codec.Marshal(probeMessage{k.id, p})
		_ = k.conn.Send(ctx, probeService, transport.Message{Body: body}) // the next sweep sends another
	}))
}

func (l *Life) serveProbe(r transport.Request) {
	m, err := codec.Unmarshal[probeMessage](r.Body)
	if caller, ok := r.Conn.Tag(m.Call).(scheduler.Waiter); err == nil && ok {
		l.router.Pool.Go(gopool.Func(func() { caller.Probe(m.Probe) }))
	}
}
