package silo

import (
	"context"
	"sync"
	"time"

	"github.com/granary/granary/internal/ident"
)

const (
	// probeTimeout bounds the checks that wait for the store or a grain.
	probeTimeout = 2 * time.Second
	// probeReuse is how long their outcome answers later questions.
	probeReuse = time.Second
)

// A Check is one condition of a silo's readiness. The root package documents it.
type Check struct {
	Name   string
	OK     bool
	Reason string
	Err    error
}

func check(name, reason string) Check { return Check{Name: name, OK: reason == "", Reason: reason} }

// Live reports whether the silo can still come to serve without a restart.
func (s *Silo) Live() bool { return s.Running() && !s.abandoned.Load() }

// Health checks whether the silo is ready. What it knows by itself is always
// fresh; what takes a round trip is shared among those who ask.
func (s *Silo) Health(ctx context.Context) []Check {
	l := s.life.Load()
	var running, view, lease, draining string
	select {
	case <-s.retired:
		if draining = "the silo is stopping"; !s.Running() {
			running = "the silo has stopped"
		}
	default:
		if s.draining.Load() {
			draining = "the silo is draining"
		}
	}
	if s.abandoned.Load() {
		running = "the store was closed before the silo was stopped"
	}
	select {
	case <-l.members.Evicted():
		view = "the silo was evicted and has not rejoined"
	default:
		if l.alive.Err() != nil || l.members.View().Member(l.id) == nil {
			view = "the silo is not a member of its cluster"
		}
	}
	if !l.members.Lease().Holds(time.Now()) {
		lease = "the silo's lease is not being renewed in the store"
	}
	checks := []Check{check("running", running), check("view", view), check("lease", lease), check("draining", draining)}
	if running != "" || view != "" {
		return append(checks, unprobed("not tried, since the silo is outside its cluster", nil)...)
	}
	return append(checks, s.prober.ask(ctx, l, lease == "" && draining == "")...)
}

func unprobed(reason string, err error) []Check {
	return []Check{{Name: "store", Reason: reason, Err: err}, {Name: "grain", Reason: reason, Err: err}}
}

// A prober runs one probe at a time, and at most one in any probeReuse, however
// many ask. A probe has a goroutine of its own, so that no asker's context can
// spoil it for the others; it ends with its life.
type prober struct {
	mu     sync.Mutex
	latest *probe
}

type probe struct {
	life *life
	// done is closed once checks and ended are set.
	done   chan struct{}
	checks []Check
	ended  time.Time
	// host is the silo whose grain last answered.
	host ident.SiloID
}

func (p *probe) stale() bool {
	select {
	case <-p.done:
		return time.Since(p.ended) >= probeReuse
	default:
		return false
	}
}

func (r *prober) ask(ctx context.Context, l *life, callGrain bool) []Check {
	r.mu.Lock()
	p := r.latest
	if p == nil || p.life != l || p.stale() {
		next := &probe{life: l, done: make(chan struct{})}
		if p != nil && p.life == l {
			next.host = p.host
		}
		p, r.latest = next, next
		go p.run(callGrain)
	}
	r.mu.Unlock()
	select {
	case <-p.done:
		return p.checks
	case <-ctx.Done():
		return unprobed("the caller stopped waiting", ctx.Err())
	}
}

func (p *probe) run(callGrain bool) {
	l := p.life
	ctx, cancel := context.WithTimeout(l.alive, probeTimeout)
	defer cancel()
	stored, grain := check("store", ""), check("grain", "")
	if _, err := l.journal.Get(ctx, healthRecord(l.journal, "")); err != nil {
		stored = Check{Name: "store", Reason: "the store does not answer", Err: err}
	}
	if !stored.OK || !callGrain {
		grain = check("grain", "not tried, since another check failed")
	} else if p.host, grain.Err = l.roundTrip(ctx, p.host); grain.Err != nil {
		grain.OK, grain.Reason = false, "a call to the health grain failed"
	}
	p.checks, p.ended = []Check{stored, grain}, time.Now()
	close(p.done)
}
