package router

import (
	"errors"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/scheduler"
)

// A salvaging method is a built-in one that runs even if its grain fails to activate.
type salvaging struct {
	AnyMethod
	builtin AnyBuiltin
}

// AddSalvaging is [AddBuiltins] for a method that needs neither the grain's object
// nor its state, and is not one-way.
func AddSalvaging[G any](h *Hosting, b AnyBuiltin) {
	AddBuiltins[G](h, b)
	last := &h.Methods[len(h.Methods)-1]
	*last = &salvaging{*last, b}
}

// salvages takes over a call that was rejected, if its method can do without the
// activation. It never blocks.
func (in *inbound) salvages(cause error) bool {
	m, ok := in.served.method.(*salvaging)
	if ok {
		in.request.Cancel() // it no longer waits for an activation
	}
	if ok = ok && in.served.Workers == 0 && errors.Is(cause, catalog.ErrActivation); ok {
		in.life.router.Pool.Go(&salvage{in, m})
	}
	return ok
}

type salvage struct {
	*inbound
	method *salvaging
}

func (s *salvage) Run() {
	h, _, _ := parseHeader(s.body.Bytes)
	key, reply := string(h.key), []byte{byte(succeeded)}
	ran, err := s.served.table.Salvage(key, func(r *scheduler.Request) error {
		args, err := s.method.decodeArgs(s.body.Bytes[s.args:], nil)
		if err != nil {
			return err
		}
		result, err := s.method.builtin.serve(catalog.Of(r.Seat()), r, args.(parcel))
		if err != nil {
			return err
		}
		plan, err := codec.TupleFor[parcel]()
		if err == nil {
			reply, err = plan.Append(reply, &result)
		}
		return err
	})
	if !ran {
		s.Reject(err)
		return
	}
	if err != nil {
		reply = fault.Append([]byte{byte(failed)}, s.method.describeMethod().unknown(key, err), false)
	}
	s.body.Release()
	s.reply(reply)
}
