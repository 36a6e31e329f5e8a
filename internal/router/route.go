package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/balance"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/internal/transport"
)

// An outbound is an encoded call on its way to a grain.
type outbound struct {
	*signature
	ctx      context.Context
	key      string
	body     []byte
	metadata map[string]string
	waiter   scheduler.Waiter
	depth    int
	forwards int
	// now is the last reading of the clock.
	now, deadline time.Time
	// mayHaveRun is set once an attempt has ended without a clear answer.
	mayHaveRun bool
}

func (c *outbound) id() ident.GrainID { return ident.GrainID{Type: c.grainType.Name, Key: c.key} }

// standing is the depth by which a call is aimed. One that is forwarded was accepted,
// so like a grain's it may go to a silo that is stopping, if there is no other.
func (c *outbound) standing() int { return max(c.depth, c.forwards) }

// A reply is the answer to one attempt. Its body is valid until release.
type reply struct {
	body   []byte
	remote *transport.Reply
}

func (r reply) release() {
	if r.remote != nil {
		r.remote.Release()
	}
}

// newOutbound returns a call without its arguments, which are to follow what it
// appends to buffer.
func newOutbound(out *scheduler.Outgoing, s *signature, key string, buffer []byte) outbound {
	chain := scheduler.ChainOf(out.Context)
	c := outbound{
		signature: s, ctx: out.Context, key: key, metadata: chain.Metadata, waiter: out.Waiter, depth: out.Depth,
		now: out.Now, deadline: out.Now.Add(out.Left()),
	}
	if s.OneWay {
		// Nobody waits for it, so it starts a chain of its own.
		chain.Passes, c.waiter, c.depth = nil, nil, min(c.depth, 1)
	}
	var room [64]byte // for a trace without baggage
	c.body = appendHeader(buffer, s.fullName, key, c.depth, chain.Passes, telemetry.Append(out.Context, room[:0])...)
	return c
}

// failure returns the error that a final reply holds, if any.
func (c *outbound) failure(answer reply, site ident.Site) error {
	if status(answer.body[0]) == succeeded {
		return nil
	}
	err := fault.Read(answer.body[1:], site)
	if c.mayHaveRun && errors.Is(err, fault.ErrNotRun) {
		return fault.Unknown("an earlier attempt may have run; the last: %w", err)
	}
	return err
}

// send makes a call by encoding it.
func (m *Method[G, A, R]) send(out *scheduler.Outgoing, life *Life, from *Origin, key string, args *A, first aim) (results R, err error) {
	if err = m.plan(); err != nil {
		return results, m.notRun(key, err)
	}
	buf := m.callSize.Get()
	defer buf.Release()
	c := newOutbound(out, &m.signature, key, buf.Bytes)
	if c.body, err = m.args.Append(c.body, args); err != nil {
		return results, m.notRun(key, err)
	}
	buf.Bytes = c.body
	m.callSize.Learn(len(c.body))
	buf.Fit()
	c.body = buf.Bytes
	if !m.OneWay { // it does not wait for its grain, and later calls must not overtake it
		out.Yield()
	}

	answer, err := from.router.route(&c, life, first)
	if err != nil || m.OneWay {
		return results, err
	}
	defer answer.release()
	if err = c.failure(answer, from); err != nil {
		return results, err
	}
	if err = m.results.Decode(answer.body[1:], &results, from); err != nil {
		return *new(R), m.unknown(key, fmt.Errorf("the method ran, but its results cannot be decoded: %w", err))
	}
	return results, nil
}

// An attempt that finds the cluster in flux is repeated after a pause, which
// doubles between these. The first few redirections are followed at once.
const (
	firstPause, lastPause = 500 * time.Microsecond, 50 * time.Millisecond
	promptAttempts        = 3
)

// route delivers a call and returns its final reply, which is not moved. It
// keeps trying until the call's deadline, since a silo's death or a change of
// view only delays a call that has not run.
func (r *Router) route(c *outbound, life *Life, a aim) (reply, error) {
	r.routing.Add(1)
	defer r.routing.Add(-1)
	if err := r.whyStopped(); err != nil && c.forwards == 0 {
		return reply{}, c.giveUp(err)
	}
	for attempt, backoff := 1, firstPause; ; attempt++ {
		answer, next, setback, err := life.attempt(c, a)
		if err != nil {
			if stopped := r.whyStopped(); stopped != nil && errors.Is(err, fault.ErrStopped) {
				err = stopped // in the words of the silo or client, not the transport's
			}
			return reply{}, c.giveUp(err)
		}
		if setback == nil {
			return answer, nil
		}
		setback = life.explain(setback)
		if attempt >= promptAttempts {
			pause.For(c.ctx, min(backoff, time.Until(c.deadline)))
			backoff = min(2*backoff, lastPause)
		}
		c.now, a = time.Now(), next
		if err = scheduler.Why(c.ctx); err == nil && !c.now.Before(c.deadline) {
			err = context.DeadlineExceeded
		}
		if life = r.life.Load(); err == nil && r.whyStopped() != nil && life.over.Load() {
			return reply{}, c.giveUp(r.whyStopped())
		}
		if err != nil {
			return reply{}, c.giveUp(fmt.Errorf("%w; the last attempt: %v", err, setback)) //nolint:errorlint // the setback is only context
		}
	}
}

func (c *outbound) giveUp(cause error) error {
	if c.mayHaveRun {
		return c.unknown(c.key, cause)
	}
	return c.notRun(c.key, cause)
}

var (
	errRejoining = errors.New("this silo is rejoining the cluster")
	errMoving    = errors.New("the grain is moving between silos")
)

// attempt tries to deliver a call once. It returns the final reply, or a setback
// and where to try next, or an error that ends the call.
func (l *Life) attempt(c *outbound, a aim) (answer reply, next aim, setback, err error) {
	if l.over.Load() {
		return answer, next, errRejoining, nil
	}
	if a.silo.IsZero() || c.OneWay && !a.known {
		if a, setback, err = l.locate(c, a); setback != nil || err != nil {
			if l.over.Load() {
				return answer, next, errRejoining, nil
			}
			return answer, next, setback, err
		}
	}
	if answer, err = l.deliver(c, a); err != nil {
		lost := errors.Is(err, transport.ErrLost)
		c.mayHaveRun = c.mayHaveRun || lost
		if lost && !c.repeatable() || l.endsCall(err) {
			return answer, next, nil, err
		}
		return answer, l.redirect(c.id(), a.silo, ident.SiloID{}), err, nil
	}
	if c.OneWay {
		return answer, next, nil, nil
	}
	switch status(answer.body[0]) {
	case moved:
		to, _ := ident.ParseSiloID(string(answer.body[1:])) // if malformed, as good as unknown
		answer.release()
		return reply{}, l.redirect(c.id(), a.silo, to), errMoving, nil
	case interrupted:
		if c.mayHaveRun = true; c.repeatable() {
			setback = fault.Read(answer.body[1:], nil)
			answer.release()
			return reply{}, l.redirect(c.id(), a.silo, ident.SiloID{}), setback, nil
		}
	case failed:
		if setback = l.lastHostStopping(answer.body[1:]); setback != nil {
			answer.release()
			return reply{}, l.redirect(c.id(), a.silo, ident.SiloID{}), setback, nil
		}
	default:
	}
	return answer, next, nil, nil
}

// locate completes an aim, asking the store and other silos as needed.
func (l *Life) locate(c *outbound, a aim) (_ aim, setback, err error) {
	if a.silo.IsZero() {
		a = l.aim(c.ctx, c.signature, c.key, c.standing(), false)
	}
	if !a.silo.IsZero() && (a.known || !c.OneWay) {
		return a, nil, nil
	}
	ctx, cancel := context.WithDeadline(c.ctx, c.deadline)
	defer cancel()
	if a.silo.IsZero() {
		if a, setback, err = l.aimAfresh(ctx, c); a.silo.IsZero() {
			return a, setback, err
		}
	}
	if a.known || !c.OneWay {
		return a, nil, nil
	}
	// A one-way call gets no redirection, and if it were forwarded the next could
	// overtake it. So it finds out first.
	wish := catalog.Wish{Method: c.name}
	if a.claim == placed {
		wish.Silo = a.silo
	}
	host, err := l.Balancer.Locate(ctx, a.silo, c.id(), wish)
	if errors.Is(err, fault.ErrPanic) || errors.Is(err, balance.ErrNoCandidate) {
		return a, nil, err // the strategy's fault, which asking again will not mend
	}
	if err != nil {
		return a, err, nil
	}
	// A draining silo's entries are removed in the background. Passing the call
	// back and forth meanwhile would use up its forwards.
	if host == l.self && a.silo != l.self && l.draining.Load() && l.Catalog.Table(c.grainType.Name).Find(c.key) == nil {
		return a, errMoving, nil
	}
	return l.redirect(c.id(), a.silo, host), nil, nil
}

// aimAfresh aims by the view that is in the store.
func (l *Life) aimAfresh(ctx context.Context, c *outbound) (a aim, setback, err error) {
	view, err := l.Members.Refresh(ctx)
	if err == nil {
		if a = l.aim(c.ctx, c.signature, c.key, c.standing(), true); !a.silo.IsZero() {
			return a, nil, nil
		}
	}
	switch vacancy := l.vacancy(c.signature); {
	case vacancy != nil && (err == nil || ctx.Err() != nil):
		return a, vacancy, nil
	case err != nil:
		return a, fmt.Errorf("looking for a silo that hosts the grain: %w", err), nil
	case l.client && len(l.candidatesFor(c.signature).active) > 0:
		return a, errMoving, nil // one has come this very moment
	}
	return a, nil, whyNoCandidate(view, c.signature)
}

var errEmptyReply = fmt.Errorf("%w: the reply is empty", transport.ErrLost)

// deliver sends the call to one silo. Its errors are the transport's.
func (l *Life) deliver(c *outbound, a aim) (reply, error) {
	to, timeout := a.silo, c.deadline.Sub(c.now)
	if c.OneWay && c.forwards == 0 {
		timeout = c.oneWayTimeout()
	}
	stamp(c.body, timeout, c.forwards, a.claim)
	if to == l.self {
		return l.loopBack(c)
	}
	conn, err := l.Transport().Conn(c.ctx, to)
	if err != nil {
		if c.ctx.Err() == nil {
			l.Members.Suspect(to)
		}
		return reply{}, err
	}
	message := transport.Message{Meta: c.metadata, Body: c.body}
	if c.OneWay && l.mustOffer(c, to) {
		return reply{}, offer(c, conn, message)
	}
	if c.OneWay {
		return reply{}, conn.Send(c.ctx, callService, message)
	}
	answer, err := conn.Call(c.ctx, callService, message, c.deadline, c.waiter)
	if err != nil {
		return reply{}, err
	}
	if len(answer.Body) == 0 {
		answer.Release()
		return reply{}, errEmptyReply
	}
	return reply{answer.Body, answer}, nil
}

// oneWayTimeout owes nothing to the caller's context, which usually ends long
// before the call has run.
func (s *signature) oneWayTimeout() time.Duration {
	if s.Timeout > 0 {
		return s.Timeout
	}
	return scheduler.DefaultTimeout
}

// loopBack delivers an encoded call to this silo.
func (l *Life) loopBack(c *outbound) (reply, error) {
	in := &inbound{life: l, oneWay: c.OneWay}
	if c.OneWay {
		if c.forwards == 0 && l.Catalog.Spent(c.id()) {
			return reply{}, errDeclined
		}
		in.accept(c.body, c.metadata)
		return reply{}, nil
	}
	in.waiter = &waiter{c.ctx, make(chan []byte, 1)}
	in.accept(c.body, nil)
	timer := time.NewTimer(time.Until(c.deadline) + expiryGrace)
	defer timer.Stop()
	cause := context.DeadlineExceeded
	select {
	case body := <-in.waiter.answer:
		return reply{body: body}, nil
	case <-c.ctx.Done():
		cause = scheduler.Why(c.ctx)
	case <-timer.C:
	}
	in.Cancel()
	return reply{}, fmt.Errorf("%w: %w", transport.ErrLost, cause)
}

// expiryGrace lets a call that timed out in line be told that it did not run.
const expiryGrace = 2 * scheduler.SweepEvery
