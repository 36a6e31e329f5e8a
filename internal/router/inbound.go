package router

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/buffer"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/internal/transport"
)

// An inbound is an encoded call that has reached a silo. It is admitted by the
// goroutine that brought it, so calls keep their order, and it is decoded and
// run on a pooled one, so the user's code never holds up a connection.
type inbound struct {
	request scheduler.Request
	// link is the request's parent, unless there is a waiter.
	link   link
	waiter *waiter
	life   *Life
	served served
	visit  visit
	// body is a copy of the call, whose arguments start at args.
	body                     *buffer.Buffer
	args                     int
	arrived, began, deadline scheduler.Instant
	claim                    claim
	oneWay                   bool
	// alone is set if the call came over a connection by itself.
	alone bool
}

// A waiter is a caller on this silo that waits for an encoded reply.
type waiter struct {
	ctx    context.Context
	answer chan []byte
}

func (l *Life) serveCall(r transport.Request) {
	in := &inbound{life: l, link: link{conn: r.Conn, id: r.ID, life: l}, oneWay: r.ID == 0}
	in.accept(r.Body, r.Meta)
}

// accept brings a call to its grain's gate, or answers it.
func (in *inbound) accept(body []byte, metadata map[string]string) {
	l := in.life
	h, args, err := parseHeader(body)
	if err != nil {
		in.refuse(ident.GrainID{}, "", err)
		return
	}
	var known bool
	if in.served, known = l.served[string(h.method)]; !known {
		if in.served, known = l.lacking(h); !known {
			in.refuseUnknown(h)
			return
		}
		h.passes = nil // let back in, it would only find the method missing
	}
	var parent context.Context = &in.link
	if in.waiter != nil {
		parent = in.waiter.ctx
	} else {
		in.link.Context = telemetry.Attach(context.Background(), h.trace)
		if len(metadata) > 0 || len(h.passes) > 0 {
			in.link.Context = scheduler.WithChain(in.link.Context, scheduler.Chain{Metadata: metadata, Passes: h.passes})
		}
	}
	s, now := in.served.method.describeMethod(), l.Scheduler.Now()
	if l.router.observed() {
		in.visit.begin(l.router, in.served.hosted, s, time.Now())
	}
	in.arrived, in.deadline, in.body, in.args, in.claim = now, now.Add(h.timeout), buffer.Of(body), args, h.claim
	in.request.Init(parent, &s.name, in.served.fixedMode(s), in.deadline, h.depth)
	in.request.CallerLeaves()
	if in.link.conn != nil && !in.oneWay {
		in.link.conn.Track(in.link.id, in)
	}
	if !in.served.asksPredicate(s) {
		in.alone = in.link.conn != nil && in.link.conn.Alone()
		in.submit(unsafe.String(unsafe.SliceData(h.key), len(h.key)), now)
		return
	}
	key := string(h.key)
	l.router.routing.Add(1) // so that a stopping silo waits for it to reach its gate
	err = in.served.predicates.add(l, key, len(body), func() {
		defer l.router.routing.Add(-1)
		in.submitByPredicate(key)
	})
	if err != nil {
		l.router.routing.Add(-1)
		in.Reject(err)
	}
}

// submit keeps no reference to key.
func (in *inbound) submit(key string, now scheduler.Instant) {
	slot := in.served.table.Find(key)
	if slot == nil && in.claim == seen {
		in.Reject(scheduler.ErrClosed)
		return
	}
	if slot == nil {
		if err := in.served.Type.Key.Check(key); err != nil {
			in.Reject(err)
			return
		}
		slot = in.served.table.Ensure(key, in.served.method.describeMethod().arrival(in.claim))
	}
	if m, ok := in.served.method.(*missingMethod); ok {
		slot.Evacuate(catalog.Wish{Method: m.name})
	} else if _, ok := in.served.method.(*salvaging); ok {
		slot.FailSlowActivation(&in.request)
	}
	switch {
	case !slot.Gate.Submit(&in.request, now, len(in.body.Bytes), in).AtOnce():
	case in.alone && in.served.method.describeMethod().pace.quick():
		in.link.conn.RunAlone(in)
	default:
		in.life.router.Pool.Go(in)
	}
}

func (in *inbound) submitByPredicate(key string) {
	classify := func() error {
		args, err := in.served.method.decodeArgs(in.body.Bytes[in.args:], &in.life.router.origin)
		if err != nil {
			return err
		}
		mode, err := in.served.mode(in.served.method.describeMethod(), key, args)
		in.request.SetMode(mode)
		return err
	}
	if in.prepare(classify, func() {}) {
		in.submit(key, in.life.Scheduler.Now())
	}
}

var errGoexit = fmt.Errorf("%w: runtime.Goexit was called before the method began", fault.ErrPanic)

// prepare runs a step that involves the user's code, and reports whether it
// succeeded. If not, it has called undo and rejected the call.
func (in *inbound) prepare(step func() error, undo func()) bool {
	err := errGoexit
	defer func() {
		if err != nil {
			undo()
			in.Reject(err)
		}
	}()
	err = step()
	return err == nil
}

// OneWay tells the gate that nobody could be told to repeat the call.
func (in *inbound) OneWay() bool { return in.oneWay }

// Cancel is called when the caller has left.
func (in *inbound) Cancel() {
	// A caller that leaves at its deadline is a little ahead of ours, and the
	// method should see that for what it is.
	const lead = 50 * time.Millisecond
	if in.life.Scheduler.Now().Add(lead) < in.deadline {
		in.request.Cancel()
	}
}

// Run implements [scheduler.Task].
func (in *inbound) Run() {
	if err := in.start(); err != nil {
		in.Reject(err)
		return
	}
	if in.alone {
		in.began = in.life.Scheduler.Now()
	}
	in.served.method.serve(in)
}

// start spares two kinds of call from being shed. A one-way call has no caller who might
// leave, or repeat it. Built-in ones are few, and may be an operator's cure for the overload.
func (in *inbound) start() error {
	if in.oneWay || strings.HasPrefix(in.served.method.describeMethod().name, builtinPrefix) {
		return in.request.Start()
	}
	return in.request.StartCall(in.arrived)
}

func (m *Method[G, A, R]) decodeArgs(b []byte, site ident.Site) (any, error) {
	var args A
	err := m.decode(b, &args, site)
	return args, err
}

func (m *Method[G, A, R]) decode(b []byte, args *A, site ident.Site) error {
	if err := m.args.Decode(b, args, site); err != nil {
		return fmt.Errorf("its arguments cannot be decoded: %w", err)
	}
	return nil
}

// serve runs a call that has the turn.
func (m *Method[G, A, R]) serve(in *inbound) {
	via := in.life.router
	var args A
	if !in.prepare(func() error { return m.decode(in.body.Bytes[in.args:], &args, &via.origin) }, in.request.Exit) {
		return
	}
	in.body.Release()
	in.body = nil
	var buf *buffer.Buffer
	var o outcome
	defer func() { // deferred, because the method may call runtime.Goexit
		if o.status != succeeded {
			if buf == nil {
				buf = buffer.Get(1 + len(o.failure))
			}
			buf.Bytes = append(append(buf.Bytes[:0], byte(o.status)), o.failure...)
		}
		if in.oneWay && o.status != succeeded {
			via.logOneWay(&via.failureLogged, "one-way call failed", "call", in.request.Name(), "error", o.err(nil))
		}
		if in.alone {
			m.pace.note(time.Duration(in.life.Scheduler.Now() - in.began))
		}
		m.replySize.Learn(len(buf.Bytes))
		in.reply(buf.Bytes)
		buf.Release()
	}()
	m.execute(&in.request, &in.visit, via, args, nil, &buf, &o)
}

// Reject implements [scheduler.Task].
func (in *inbound) Reject(cause error) {
	if in.salvages(cause) {
		return
	}
	body := in.body
	in.body = nil
	to, isMoved := redirection(cause)
	switch {
	case isMoved && in.oneWay:
		in.forward(body.Bytes, to)
		return
	case isMoved:
		in.reply(append([]byte{byte(moved)}, to.String()...))
	default:
		h, _, _ := parseHeader(body.Bytes)
		key := string(h.key)
		in.visit.refuse(key, cause)
		in.refuse(ident.GrainID{Type: in.served.Type.Name, Key: key}, in.served.method.describeMethod().name, cause)
	}
	body.Release()
}

func (in *inbound) refuse(grain ident.GrainID, method string, cause error) {
	if in.oneWay {
		in.life.router.drop(grain, method, cause)
		return
	}
	err := fault.NotRun("granary: %v.%s: %w", grain, ident.Printable(method), cause)
	in.reply(fault.Append([]byte{byte(failed)}, err, false))
}

func (in *inbound) refuseUnknown(h header) {
	grainType, method := h.names()
	in.refuse(ident.GrainID{Type: grainType, Key: string(h.key)}, method,
		fmt.Errorf("silo %v does not host that grain type with that method", in.life.self))
}

// reply keeps no reference to body.
func (in *inbound) reply(body []byte) {
	switch {
	case in.oneWay:
	case in.waiter != nil:
		in.waiter.answer <- bytes.Clone(body)
	default:
		in.link.conn.Reply(in.link.id, transport.Message{Body: body})
	}
}
