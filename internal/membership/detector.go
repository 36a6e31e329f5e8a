package membership

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// A detector decides whom to watch, whom to evict and when to join. It is a
// pure state machine: its on methods take events, and step returns what to do.
// Every time is the silo's own, taken after the event that it dates.
//
// It draws conclusions from silence only over a stretch in which the silo's
// own heartbeats succeeded without a gap. An outage of the store and a pause of
// this process both make a gap, and so both start every count afresh.
type detector struct {
	self  entry
	types manifest
	// mostBars is how many heartbeats one commit can delete.
	mostBars int

	roster *roster
	// peers is the other members in ring order, starting after self.
	peers []*peer
	byID  map[ident.SiloID]*peer

	steadySince, lastBeat time.Time
	surveySince           time.Time
	nextRead              time.Time
	wide                  bool // every peer's heartbeat is being read

	reading, proposing, dropping bool

	now time.Time // of the step under way
	out effects
}

// effects is what a step asks for. Each probe, read, proposal and drop is
// answered by one event.
type effects struct {
	probe []ident.SiloID
	// greet makes each probe ask its peer to call back.
	greet   bool
	read    []ident.SiloID
	propose *proposal
	// drop lists members whose leases are over, to be fenced and then removed.
	drop []ident.SiloID
	// report goes out with the following heartbeats.
	report report
	// obstacle is what keeps the silo from joining, and giveUp ends the attempt.
	obstacle error
	giveUp   bool
	// wake is when to step again if no event comes.
	wake time.Time
}

// A peer is what the detector knows of another member.
type peer struct {
	entry
	barredAt time.Time

	version store.Version
	report  report
	readAt  time.Time // the last reading of its heartbeat
	movedAt time.Time // the first reading of this version
	aliveAt time.Time // its heartbeat has moved since this time

	probing, suspected bool
	probedAt           time.Time // when the last probe began
	reachedAt          time.Time // when the last one that succeeded began
	failures           int       // since then
	failingSince       time.Time
	retryAt            time.Time
	failure            error
}

func newDetector(self Member, mostBars int) *detector {
	return &detector{
		self:     entry{ID: self.ID, Draining: self.Draining, Manifest: digest(self.Types), Labels: self.Labels, Build: self.Build, Lease: leaseLength},
		types:    self.Types,
		mostBars: mostBars,
	}
}

func (d *detector) onRoster(now time.Time, r *roster) {
	if r == d.roster {
		return
	}
	if r.Survey != nil && (d.roster == nil || d.roster.Survey == nil || d.roster.Survey.Revision != r.Survey.Revision) {
		d.surveySince = now
	}
	known := d.byID
	d.roster, d.peers, d.byID = r, d.peers[:0], make(map[ident.SiloID]*peer, len(r.Entries))
	first, _ := r.index(d.self.ID)
	for i := range r.Entries {
		e := r.Entries[(first+i)%len(r.Entries)]
		if e.ID == d.self.ID {
			continue
		}
		p := known[e.ID]
		if p == nil {
			p = new(peer)
		}
		if p.Standing == live && e.Standing != live {
			p.barredAt = now
		}
		p.entry = e
		d.peers, d.byID[e.ID] = append(d.peers, p), p
	}
}

// onBeat records that the store accepted a heartbeat of this silo.
func (d *detector) onBeat(now time.Time) {
	if now.Sub(d.lastBeat) > longestGap {
		d.steadySince = now
	}
	d.lastBeat = now
}

func (d *detector) onSuspect(id ident.SiloID) {
	if p := d.byID[id]; p != nil {
		p.suspected = true
	}
}

func (d *detector) onProbed(now time.Time, id ident.SiloID, err error) {
	p := d.byID[id]
	if p == nil {
		return
	}
	p.probing, p.failure = false, err
	if err == nil {
		p.failures, p.reachedAt = 0, p.probedAt
		return
	}
	if p.failures++; p.failures == 1 {
		p.failingSince = p.probedAt
		if now.Sub(p.readAt) > beatEvery {
			d.nextRead = now
		}
	}
	p.retryAt = now.Add(backoff(firstRetry, p.failures))
}

// onRead takes no sightings after a read that failed.
func (d *detector) onRead(now time.Time, sightings []sighting) {
	d.reading = false
	for _, s := range sightings {
		p := d.byID[s.id]
		if p == nil {
			continue
		}
		if s.version != p.version || p.readAt.IsZero() {
			if p.readAt.Sub(p.movedAt) > longestGap {
				// It was silent everywhere, which says nothing of the network.
				p.failingSince = now
			}
			p.version, p.movedAt, p.aliveAt = s.version, now, p.readAt
		}
		p.readAt, p.report = now, s.report
	}
}

func (d *detector) onProposed() { d.proposing = false }
func (d *detector) onDropped()  { d.dropping = false }

func (d *detector) step(now time.Time) effects {
	d.now, d.out = now, effects{wake: now.Add(beatEvery)}
	if d.roster == nil || !d.joining() && !d.roster.isLive(d.self.ID) {
		return d.out
	}
	d.watch()
	d.expire()
	d.drop()
	if d.joining() {
		d.join()
	} else {
		d.mendPartition()
	}
	return d.out
}

func (d *detector) joining() bool { return !d.roster.has(d.self.ID) }
func (d *detector) steady() bool  { return d.now.Sub(d.lastBeat) <= longestGap }

// due reports whether t has come, and otherwise asks for a step then.
func (d *detector) due(t time.Time) bool {
	if t.After(d.now) && t.Before(d.out.wake) {
		d.out.wake = t
	}
	return !t.After(d.now)
}

// lasted reports whether length has passed since start, all of it steady.
func (d *detector) lasted(start time.Time, length time.Duration) bool {
	return d.steady() && d.due(latest(start, d.steadySince).Add(length))
}

func (d *detector) stalled(p *peer) bool {
	return d.steady() && p.readAt.Sub(latest(p.movedAt, d.steadySince)) >= stallAfter
}

// cut reports whether p has gone on heartbeating for length while its probes failed.
func (d *detector) cut(p *peer, length time.Duration) bool {
	return p.failures > 0 && d.steady() && p.aliveAt.Sub(latest(p.failingSince, d.steadySince)) >= length
}

func (d *detector) propose(c change, still map[ident.SiloID]store.Version) {
	if !d.proposing {
		d.proposing = true
		d.out.propose = &proposal{d.roster, c, still}
	}
}

// watch reads and probes the neighbours, and whoever else gives cause.
func (d *detector) watch() {
	var read []ident.SiloID
	joining, surveyed := d.joining(), d.roster.Survey != nil
	judging := surveyed && d.roster.Survey.Judge == d.self.ID
	// Beyond a run of stalled neighbours there may be members whose own
	// watchers are all dead.
	seen, wide := 0, true
	for _, p := range d.peers {
		if p.Standing != live {
			continue
		}
		seen++
		stalled, near := d.stalled(p), seen <= neighbours && !joining
		stranger := joining && p.reachedAt.IsZero()
		if seen <= neighbours && !stalled {
			wide = false
		}
		if near || wide || stalled || stranger || judging || p.failures > 0 {
			read = append(read, p.ID)
		}
		switch {
		case p.probing:
		case p.failures > 0: // a failed probe may itself raise suspicion, so this comes first
			d.probe(p, p.retryAt)
		case p.suspected || stranger:
			d.probe(p, p.probedAt.Add(firstRetry))
		case near || stalled:
			d.probe(p, p.probedAt.Add(probeEvery))
		case surveyed && !joining:
			d.probe(p, p.probedAt.Add(probeTimeout))
		}
	}
	d.out.greet = joining
	if wide && !d.wide {
		d.nextRead = d.now
	}
	d.wide = wide
	if len(read) > 0 && !d.reading && d.due(d.nextRead) {
		d.reading, d.nextRead, d.out.read = true, d.now.Add(beatEvery), read
	}
}

func (d *detector) probe(p *peer, at time.Time) {
	if d.due(at) {
		p.probing, p.suspected, p.probedAt = true, false, d.now
		d.out.probe = append(d.out.probe, p.ID)
	}
}

// expire bars the members whose leases are known to be over.
func (d *detector) expire() {
	var ids []ident.SiloID
	still := map[ident.SiloID]store.Version{}
	for _, p := range d.peers {
		if p.Standing != live || len(ids) == d.mostBars {
			continue
		}
		patience := outlast(p.Lease)
		if !errors.Is(p.failure, ErrRefused) {
			patience = max(patience, silenceLimit)
		}
		switch {
		case errors.Is(p.failure, errLockFree):
			ids = append(ids, p.ID)
		case d.now.Sub(p.readAt) <= longestGap && d.lasted(p.movedAt, patience):
			ids, still[p.ID] = append(ids, p.ID), p.version
		}
	}
	if len(ids) > 0 {
		d.propose(change{Expire: ids}, still)
	}
}

// drop finishes evictions, whoever began them.
func (d *detector) drop() {
	if d.dropping {
		return
	}
	// Every member learns of a bar at about the same time. Taking turns lets
	// the first do the work for all.
	rank, _ := d.roster.index(d.self.ID)
	turn := time.Duration(bits.Len(uint(rank))) * storeRetry
	for _, p := range d.peers {
		if p.Standing == expired || p.Standing == barred && d.due(p.barredAt.Add(outlast(p.Lease)+turn)) {
			d.dropping, d.out.drop = true, append(d.out.drop, p.ID)
		}
	}
}

// join proposes this silo once every member has answered and called back.
func (d *detector) join() {
	ready := true
	for _, p := range d.peers {
		if p.Standing == live && p.failures == 0 && !p.reachedAt.IsZero() {
			continue
		}
		ready = false
		if p.Standing != live || p.failures == 0 {
			continue
		}
		patience := silenceLimit
		if errors.Is(p.failure, ErrRefused) || errors.Is(p.failure, errNoCallBack) {
			patience = cutAfter
		}
		if d.cut(p, 0) {
			d.out.obstacle = fmt.Errorf("%w: %s is alive, but: %w", ErrUnreachable, ident.Printable(p.ID.String()), p.failure)
			if d.out.giveUp = d.cut(p, patience); d.out.giveUp {
				return
			}
		} else if d.out.obstacle == nil {
			d.out.obstacle = fmt.Errorf("member %s has neither answered nor been evicted yet: %w", ident.Printable(p.ID.String()), p.failure)
		}
	}
	if ready {
		c := change{Join: &d.self}
		if _, ok := d.roster.Manifests[d.self.Manifest]; !ok {
			c.Types = d.types
		}
		d.propose(c, nil)
	}
}
