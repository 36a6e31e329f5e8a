package router

import (
	"errors"
	"fmt"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/transport"
)

// A stopping silo runs every one-way call that it has taken, so it must be able to
// take no more, and the sender must hear of that. A call to such a silo is therefore
// offered: its sender waits to be told that it was taken, though not for it to run.

var errDeclined = fmt.Errorf("%w: the last host of the grain takes no more one-way calls for it", fault.ErrStopped)

// mustOffer reports whether a one-way call may be declined by the silo that it goes to.
// One that is forwarded has been accepted already.
func (l *Life) mustOffer(c *outbound, to ident.SiloID) bool {
	m := l.Members.View().Member(to)
	return c.forwards == 0 && m != nil && m.Draining
}

func offer(c *outbound, conn *transport.Conn, message transport.Message) error {
	answer, err := conn.Call(c.ctx, offerService, message, c.deadline, nil)
	if err != nil {
		return err
	}
	defer answer.Release()
	switch {
	case len(answer.Body) == 0:
		return errEmptyReply
	case status(answer.Body[0]) != succeeded:
		return errDeclined
	}
	return nil
}

func (l *Life) serveOffer(r transport.Request) {
	verdict := failed
	if !l.declines(r.Body) {
		verdict = succeeded
		l.serveCall(transport.Request{Conn: r.Conn, Message: r.Message})
	}
	r.Conn.Reply(r.ID, transport.Message{Body: []byte{byte(verdict)}})
}

func (l *Life) declines(body []byte) bool {
	h, _, err := parseHeader(body)
	if err != nil || l.client {
		return false // serveCall reports it
	}
	grainType, _ := h.names()
	return l.Catalog.Spent(ident.GrainID{Type: grainType, Key: string(h.key)})
}

// endsCall reports whether a failure to deliver is final. A client waits for the next host.
func (l *Life) endsCall(err error) bool {
	return errors.Is(err, fault.ErrOverloaded) || errors.Is(err, transport.ErrTooLarge) || errors.Is(err, errDeclined) && !l.client
}
