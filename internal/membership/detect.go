package membership

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

// fencesAtOnce bounds the fences that one silo deletes in parallel.
const fencesAtOnce = 16

// An event gives the detector the result of an effect.
type event func(now time.Time)

// A driver carries out a detector's effects, each on a goroutine of its own.
type driver struct {
	*Node
	detector *detector
	events   chan event
	// failures counts the proposals that have failed in a row.
	failures int
	drops    outage
}

// detect runs the detector until this life ends.
func (n *Node) detect() {
	d := newDetector(n.cfg.Self, n.cfg.Table.Limits().GroupOps-logOps)
	drv := &driver{Node: n, detector: d, events: make(chan event), drops: outage{doing: "evict a silo"}}
	timer := time.NewTimer(beatEvery)
	defer timer.Stop()
	for {
		// The clock is read after the roster, so that a bar is never dated
		// before it happened.
		if r := n.roster.Load(); r != nil {
			d.onRoster(time.Now(), r)
		}
		if n.life.Err() != nil {
			return
		}
		fx := d.step(time.Now())
		drv.perform(fx)
		timer.Reset(time.Until(fx.wake))
		select {
		case e := <-drv.events:
			e(time.Now())
		case id := <-n.suspects:
			d.onSuspect(id)
		case <-n.beaten:
			d.onBeat(time.Now())
		case <-n.revised:
		case <-timer.C:
		case <-n.life.Done():
		}
	}
}

func (drv *driver) perform(fx effects) {
	d := drv.detector
	drv.report.Store(new(fx.report))
	if fx.obstacle != nil {
		drv.obstacle.Store(new(fx.obstacle))
	}
	if fx.giveUp {
		drv.die(fx.obstacle)
		return
	}
	for _, id := range fx.probe {
		drv.start(func() event {
			err := drv.probe(id, fx.greet)
			return func(now time.Time) { d.onProbed(now, id, err) }
		})
	}
	if fx.read != nil {
		drv.start(func() event {
			sightings, _ := drv.ledger.heartbeats(drv.life, fx.read) // follow and pulse report outages
			return func(now time.Time) { d.onRead(now, sightings) }
		})
	}
	if fx.propose != nil {
		drv.start(func() event {
			drv.propose(*fx.propose)
			return func(time.Time) { d.onProposed() }
		})
	}
	if fx.drop != nil {
		drv.start(func() event {
			err := drv.drop(fx.drop)
			if drv.note(&drv.drops, err); err != nil {
				pause.For(drv.life, storeRetry)
			}
			return func(time.Time) { d.onDropped() }
		})
	}
}

func (drv *driver) start(effect func() event) {
	drv.living.Go(func() {
		select {
		case drv.events <- effect():
		case <-drv.life.Done():
		}
	})
}

// propose tries p once. After a failure the detector decides afresh.
func (drv *driver) propose(p proposal) {
	drv.failures++
	err := drv.attempt(drv.life, p, drv.failures)
	r := drv.roster.Load()
	if p.Join != nil && r.has(p.Join.ID) || err == nil && len(p.Expire) == 0 {
		drv.spawn(func() { drv.tell(drv.open, r) })
	}
	switch {
	case hopeless(err):
		drv.die(err)
	case err == nil:
		drv.failures = 0
		if len(p.Expire) > 0 {
			drv.log.Warn("evicting silos that have stopped", "silos", p.Expire)
		}
		if len(p.Bar) > 0 {
			drv.log.Warn("evicting silos that a network partition has cut off", "silos", p.Bar)
		}
	}
}

// drop fences members whose leases are over, and writes the view without them.
func (n *Node) drop(ids []ident.SiloID) error {
	fences, ctx := errgroup.WithContext(n.life)
	fences.SetLimit(fencesAtOnce)
	for _, id := range ids {
		fences.Go(func() error { return n.fence(ctx, id) })
	}
	if err := fences.Wait(); err != nil {
		// The cause is the data table's, and must not end this life.
		return errors.New(err.Error())
	}
	r, authored, err := n.amend(n.life, func(r *roster) (change, bool) {
		left := slices.DeleteFunc(slices.Clone(ids), func(id ident.SiloID) bool { return !r.has(id) })
		return change{Drop: left}, len(left) > 0
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		n.locks.discard(id)
	}
	// Any number of members may race to finish an eviction. If each told all the
	// others, hints would grow with the square of the cluster.
	if authored {
		n.spawn(func() { n.tell(n.open, r) })
	}
	return nil
}
