package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

const (
	// mostEnding is roughly how many activations a stop ends at a time.
	mostEnding = 1024
	// queueGrace is how long the last host of a type keeps serving calls that
	// were waiting when it began to stop.
	queueGrace = time.Second
	// mostRevivals ends a game of grains that wake each other from OnDeactivate.
	mostRevivals = 8
)

// Stop deactivates every grain. Calls that wait follow their grain to another
// silo. If no other hosts the type they are served here, and a grain is even
// woken again for a call from another's OnDeactivate. One-way calls, which nobody
// would repeat, are served until only a quarter of the time is left for the hooks.
//
// If ctx ends first, the error names what is still open.
func (c *Catalog) Stop(ctx context.Context) error {
	c.stop.Store(&ctx)
	defer c.stop.Store(new(context.Background())) // later hooks must not find their time up
	s := stopper{Catalog: c, graceEnds: time.Now().Add(queueGrace), revivals: map[ident.GrainID]int{}, lines: map[*Slot]shortest{}}
	if deadline, ok := ctx.Deadline(); ok {
		s.graceEnds = time.Now().Add(min(queueGrace, time.Until(deadline)/4))
		s.oneWayEnds = deadline.Add(-time.Until(deadline) / 4)
	}
	// Workers go first, since they often flush to ordinary grains.
	tables := slices.Clone(c.tables)
	slices.SortStableFunc(tables, func(a, b *Table) int { return min(b.Workers, 1) - min(a.Workers, 1) })
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if s.pass(ctx, tables) == 0 {
			return s.loss()
		}
		select {
		case <-ctx.Done():
			return errors.Join(s.loss(), c.unfinished(ctx))
		case <-time.After(pause):
		}
	}
}

type stopper struct {
	*Catalog
	graceEnds time.Time
	// oneWayEnds is zero if there is no deadline.
	oneWayEnds time.Time
	dropped    int
	lastEnded  int64
	revivals   map[ident.GrainID]int
	lines      map[*Slot]shortest
}

func (s *stopper) loss() error {
	if s.dropped == 0 {
		return nil
	}
	return fmt.Errorf("%d one-way calls were dropped, to leave their grains time to deactivate: %w", s.dropped, context.DeadlineExceeded)
}

// pass drains what may be drained now, and returns how many activations remain.
func (s *stopper) pass(ctx context.Context, tables []*Table) int {
	// A grain that was woken again stays while others are still ending, as they
	// may need it too.
	ended := s.ended.Load()
	quiet := ended == s.lastEnded
	s.lastEnded = ended
	inGrace := time.Now().Before(s.graceEnds)
	hurried := !s.oneWayEnds.IsZero() && time.Now().After(s.oneWayEnds)
	for _, t := range tables {
		lastHost := !s.Mover.HostedElsewhere(t.Name)
		for a := range activations(t) {
			if lastHost && !inGrace {
				a.slot.Gate.RejectOutsiders(fault.ErrStopped)
			}
			if lastHost && hurried {
				s.dropOneWay(a)
			}
			if a.late && !quiet || lastHost && s.keepsServing(a, inGrace, quiet) {
				continue
			}
			if a.drain(Shutdown) && a.late {
				s.revived(a)
			}
			if s.ending.Load() > mostEnding {
				if ctx.Err() != nil {
					return s.Activations()
				}
				time.Sleep(100 * time.Microsecond)
			}
		}
	}
	return s.Activations()
}

func (s *stopper) dropOneWay(a *Activation) {
	if dropped := a.slot.Gate.RejectOneWay(fault.ErrStopped); dropped > 0 {
		s.dropped += dropped
		s.spent.Store(a.ID(), struct{}{})
	}
}

// keepsServing reports whether a grain that has nowhere to go is to work off its line
// before it ends. If the line gets no shorter though no other grain is ending, as when
// the grain keeps calling itself, it is spent.
func (s *stopper) keepsServing(a *Activation, inGrace, quiet bool) bool {
	waiting, oneWay := a.slot.Gate.Line()
	if waiting == 0 || oneWay == 0 && !inGrace && !a.late {
		delete(s.lines, a.slot)
		return false
	}
	best, seen := s.lines[a.slot]
	if !seen || waiting < best.length {
		s.lines[a.slot] = shortest{waiting, time.Now()}
	} else if quiet && time.Since(best.at) > queueGrace {
		s.spent.Store(a.ID(), struct{}{})
		return oneWay > 0
	}
	return true
}

// shortest is the least that a line has been.
type shortest struct {
	length int
	at     time.Time
}

func (s *stopper) revived(a *Activation) {
	if s.revivals[a.ID()]++; s.revivals[a.ID()] >= mostRevivals*max(a.slot.table().Workers, 1) {
		s.spent.Store(a.ID(), struct{}{})
	}
}

// mayRevive needs the lock of the slot's gate.
func (c *Catalog) mayRevive(s *Slot) bool {
	return !c.Mover.HostedElsewhere(s.table().Name) && (s.Gate.OwesOneWay() || !c.Spent(s.ID()))
}

// Spent reports whether the silo is stopping, and will neither wake the grain again
// nor pass its calls on. New one-way calls to it must then be refused.
func (c *Catalog) Spent(id ident.GrainID) bool {
	if c.stop.Load() == nil {
		return false
	}
	_, spent := c.spent.Load(id)
	return spent && !c.Mover.HostedElsewhere(id.Type)
}

func (c *Catalog) unfinished(ctx context.Context) error {
	const mostNamed = 20
	var names []string
	count := 0
	for a := range activations(c.tables...) {
		open := a.Seat.Open(0, 0, false)
		if count++; len(open) == 0 && len(names) < mostNamed {
			names = append(names, a.ID().String())
		}
		for _, r := range open[:min(len(open), mostNamed-len(names))] {
			names = append(names, a.ID().String()+"."+r.Method)
		}
	}
	if count == 0 {
		return nil
	}
	slices.Sort(names)
	if count > mostNamed {
		names = append(names, "…")
	}
	return fmt.Errorf("%d activations did not finish: %s: %w", count, strings.Join(names, ", "), scheduler.Why(ctx))
}

// Abort discards every activation at once, runs no hook, and refuses new ones.
// It withdraws no registration: those lapse when the silo leaves the view, by
// which time its lease is over and its writes are fenced.
func (c *Catalog) Abort(cause error) {
	c.abort()
	for a := range activations(c.tables...) {
		a.abandon(cause)
	}
}
