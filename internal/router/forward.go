package router

import (
	"context"
	"fmt"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/transport"
)

// maxForwards bounds the journey of a one-way call.
const maxForwards = 16

// forward sends on a one-way call whose grain is elsewhere. An ordinary call is
// redirected instead, so that its caller stays in charge of it.
func (in *inbound) forward(body []byte, to ident.SiloID) {
	l, r := in.life, in.life.router
	h, _, _ := parseHeader(body)
	s := *in.served.method.describeMethod()
	s.OneWay = true // whatever this build says, its sender's did
	c := &outbound{
		signature: &s, ctx: context.Background(), key: string(h.key), body: body,
		metadata: scheduler.ChainOf(in.link.Context).Metadata, depth: h.depth, forwards: h.forwards + 1,
		deadline: time.Now().Add(time.Duration(in.deadline - l.Scheduler.Now())),
	}
	if c.forwards > maxForwards {
		r.drop(c.id(), c.name, fmt.Errorf("it was forwarded %d times, which is the limit", maxForwards))
		return
	}
	r.routing.Add(1) // from now, so that a stopping silo waits for it
	err := l.forwards.add(l, c.key, len(body), func() {
		defer r.routing.Add(-1)
		if in.link.conn != nil && h.forwards == 0 {
			stale, _ := codec.Marshal(c.id())
			in.link.conn.Hint(staleService, stale) // a frozen sender must not hold up the lane
		}
		if c.forwards > promptAttempts {
			time.Sleep(min(firstPause<<c.forwards, lastPause))
		}
		c.now = time.Now()
		if _, err := r.route(c, l, l.redirect(c.id(), l.self, to)); err != nil {
			r.drop(c.id(), c.name, err)
		}
	})
	if err != nil {
		r.routing.Add(-1)
		r.drop(c.id(), c.name, err)
	}
}

// serveStale hears that a one-way call went to the wrong silo.
func (l *Life) serveStale(r transport.Request) {
	if id, err := codec.Unmarshal[ident.GrainID](r.Body); err == nil {
		l.cache.Forget(id, r.Conn.Peer())
	}
}
