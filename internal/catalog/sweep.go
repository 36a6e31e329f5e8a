package catalog

import (
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// Tend collects idle activations, discards stuck ones and watches memory, until
// the catalog is aborted. It walks the tables, so that an activation needs no
// timer of its own and a call never updates a shared list.
func (c *Catalog) Tend() {
	ticker := time.NewTicker(scheduler.SweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-ticker.C:
		}
		c.checkMemory()
		for _, t := range c.tables {
			if now := c.Scheduler.Now(); now >= t.swept.Add(t.sweepEvery()) {
				t.swept = now
				t.sweep(now)
			}
		}
	}
}

// sweepEvery keeps both timeouts accurate to a quarter, and otherwise spends
// about a hundredth of a core on walking a large table.
func (t *Table) sweepEvery() time.Duration {
	const usual, perSlot = 5 * time.Second, 20 * time.Microsecond
	return min(t.IdleTimeout/4, t.catalog.StuckTimeout/4, max(usual, time.Duration(t.slots.Size())*perSlot))
}

func (t *Table) sweep(now scheduler.Instant) {
	c := t.catalog
	cutoff := now.Add(-t.IdleTimeout).Add(-scheduler.SweepEvery)
	var report stuckReport
	var pace pacer
	for a := range activations(t) {
		if c.life.Err() != nil {
			return
		}
		if a.keepUntil() <= now && a.Seat.DrainIdle(cutoff, func() { a.reason = Idle }) {
			pace.rest()
			continue
		}
		pace.step()
		// While the lease has lapsed every request stalls, through no fault of its own.
		if open := a.Seat.Open(now, reportAfter, true); len(open) > 0 && c.Scheduler.Lease.Holds(time.Now()) {
			c.checkStuck(a, open, &report)
		}
	}
}

// A pacer spreads out background work, so that calls never queue behind a crowd
// of ending activations or a long walk.
type pacer struct{ cost int }

func (p *pacer) step() { p.spend(1) }
func (p *pacer) rest() { p.spend(16) }

func (p *pacer) spend(cost int) {
	if p.cost += cost; p.cost >= 2048 {
		p.cost = 0
		time.Sleep(200 * time.Microsecond)
	}
}

// reportAfter is how long past its deadline a request is logged as stuck.
const reportAfter = 5 * time.Second

// A stuckReport bounds what one sweep logs.
type stuckReport struct {
	stacks scheduler.Stacks
	logged int
}

func (c *Catalog) checkStuck(a *Activation, open []scheduler.OpenRequest, report *stuckReport) {
	const mostLogged = 10
	for _, r := range open {
		discard := r.Overdue > c.StuckTimeout
		if (r.FirstOverdue || discard) && report.logged < mostLogged {
			if report.logged++; report.stacks == "" {
				report.stacks = scheduler.TakeStacks()
			}
			c.Logger.Warn("grain is stuck", "grain", a.ID(), "method", r.Method, "overdue", r.Overdue.Round(time.Millisecond),
				"discarded", discard, "stack", report.stacks.Of(r.Goroutine))
		}
		if discard {
			cause := fmt.Errorf("%s was stuck for %v past its deadline; the limit is %v (Config.StuckTimeout)",
				r.Method, r.Overdue.Round(time.Millisecond), c.StuckTimeout)
			c.Scheduler.Pool.Go(gopool.Func(func() { a.abandon(cause) }))
			return
		}
	}
}

// A StuckRequest is a request that is still open after its deadline.
type StuckRequest struct {
	Grain   ident.GrainID
	Method  string
	Overdue time.Duration
	Stack   string
}

// Stuck lists the requests that are past their deadlines.
func (c *Catalog) Stuck() []StuckRequest {
	var stuck []StuckRequest
	var stacks scheduler.Stacks
	now := c.Scheduler.Now()
	for a := range activations(c.tables...) {
		for _, r := range a.Seat.Open(now, 0, false) {
			if r.Overdue <= 0 {
				continue
			}
			if stacks == "" {
				stacks = scheduler.TakeStacks()
			}
			stuck = append(stuck, StuckRequest{a.ID(), r.Method, r.Overdue, stacks.Of(r.Goroutine)})
		}
	}
	return stuck
}

var errDiscarded = errors.New("the activation was discarded on request")

// Discard abandons the grain's activations on this silo, and reports whether it
// had any.
func (c *Catalog) Discard(id ident.GrainID) bool {
	t := c.Table(id.Type)
	if t == nil {
		return false
	}
	s := t.Find(id.Key)
	if s == nil {
		return false
	}
	list := s.Activations()
	for _, a := range list {
		if a.Seat.Vacant() {
			a.Discard(errDiscarded) // nothing is in the way of its last hook
		} else {
			a.abandon(errDiscarded)
		}
	}
	return len(list) > 0
}
