package directory

import (
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

type moveKind uint8

const (
	moveFetch   moveKind = iota // copy gained ranges from their last owner
	moveRecover                 // rebuild owned ranges from every member's claims
	moveSeal                    // take lost ranges out, for their next owner to fetch
	moveDiscard                 // forget lost ranges
)

// A move is work that one view asks of a partition on some of its ranges.
type move struct {
	kind    moveKind
	view    *membership.View
	spans   spans
	peer    ident.SiloID // whom a fetch asks, or a seal is for
	started bool
}

// An offer is the entries of lost ranges as their last view left them,
// kept until their next owner has them.
type offer struct {
	seal    *move
	sealed  bool
	entries []record
}

// A steward decides what a partition does at view changes. It is a state
// machine with no clock, lock or network: each event returns the moves to
// start, whose outcomes are later events.
//
// It keeps two rules. A gained range is locked from the adoption of its view
// until its move ends. And a move starts only after the overlapping moves of
// earlier views have ended, so a range is complete before it is passed on and
// gone before it comes back. Across silos a fetch waits only for a seal of its
// own view, and a recovery for no move at all, so waits form no cycle.
type steward struct {
	self   ident.SiloID
	view   *membership.View
	ring   ring
	owned  spans
	moves  []*move
	offers []*offer
}

// adopt enters view v.
func (s *steward) adopt(v *membership.View) []*move {
	lastView, lastRing, lastOwned := s.view, s.ring, s.owned
	s.view, s.ring = v, newRing(v.Members)
	s.owned = s.ring.territory(s.self)
	gained, lost := s.owned.minus(lastOwned), lastOwned.minus(s.owned)

	switch {
	case lastView == nil:
		// A newcomer never saw the view before. It guesses that only it has
		// joined; where that is wrong it finds no matching offer, and recovers.
		others := slices.DeleteFunc(slices.Clone(v.Members), func(m membership.Member) bool { return m.ID == s.self })
		s.acquire(gained, newRing(others))
	case v.Number == lastView.Number+1:
		s.acquire(gained, lastRing)
		for _, next := range s.ring.divide(lost) {
			s.offers = append(s.offers, &offer{seal: s.plan(moveSeal, next.spans, next.owner)})
		}
	default:
		// In a view that this silo missed, any range may have left and returned.
		s.plan(moveDiscard, lost, ident.SiloID{})
		s.plan(moveRecover, s.owned, ident.SiloID{})
	}
	s.offers = slices.DeleteFunc(s.offers, func(o *offer) bool { return v.Member(o.seal.peer) == nil })
	return s.startable()
}

func (s *steward) acquire(gained spans, last ring) {
	for _, from := range last.divide(gained) {
		if s.view.Member(from.owner) != nil {
			s.plan(moveFetch, from.spans, from.owner)
			gained = gained.minus(from.spans)
		}
	}
	s.plan(moveRecover, gained, ident.SiloID{})
}

func (s *steward) plan(kind moveKind, set spans, peer ident.SiloID) *move {
	m := &move{kind: kind, view: s.view, spans: set, peer: peer}
	if len(set) > 0 {
		s.moves = append(s.moves, m)
	}
	return m
}

// finish ends a move. A seal brings the entries that it took out.
func (s *steward) finish(done *move, entries []record) []*move {
	s.moves = slices.DeleteFunc(s.moves, func(m *move) bool { return m == done })
	for _, o := range s.offers {
		if o.seal == done {
			o.sealed, o.entries = true, entries
		}
	}
	return s.startable()
}

// fail turns a fetch that cannot complete into a recovery. The ranges stay
// locked. Failures of one view share a recovery, since each asks every member.
func (s *steward) fail(fetch *move) []*move {
	i := slices.IndexFunc(s.moves, func(m *move) bool { return m.kind == moveRecover && m.view == fetch.view && !m.started })
	if i < 0 {
		i, s.moves = len(s.moves), append(s.moves, &move{kind: moveRecover, view: fetch.view})
	}
	s.moves[i].spans = s.moves[i].spans.union(fetch.spans)
	return s.finish(fetch, nil)
}

func (s *steward) startable() (start []*move) {
	for _, m := range s.moves {
		if !m.started && !slices.ContainsFunc(s.moves, m.waitsFor) {
			m.started = true
			start = append(start, m)
		}
	}
	return start
}

func (m *move) waitsFor(other *move) bool {
	if m.view == other.view {
		return m.kind == moveRecover && other.kind == moveRecover && other.started
	}
	return other.view.Number < m.view.Number && other.spans.overlaps(m.spans)
}

// locked returns the positions whose entries have yet to arrive.
func (s *steward) locked() (set spans) {
	for _, m := range s.moves {
		if m.kind == moveFetch || m.kind == moveRecover {
			set = append(set, m.spans...)
		}
	}
	return set.union(nil)
}

// offered returns the offer of exactly these positions to a silo in a view, or nil.
func (s *steward) offered(to ident.SiloID, view uint64, set spans) *offer {
	for _, o := range s.offers {
		if o.seal.peer == to && o.seal.view.Number == view && slices.Equal(o.seal.spans, set) {
			return o
		}
	}
	return nil
}

// acknowledge drops the offer that a silo has fetched.
func (s *steward) acknowledge(by ident.SiloID, view uint64) {
	s.offers = slices.DeleteFunc(s.offers, func(o *offer) bool { return o.seal.peer == by && o.seal.view.Number == view })
}

// supersede drops the offers that a recovery has made useless. An offer that
// is never fetched always meets one: some later owner must rebuild its ranges.
func (s *steward) supersede(view uint64, recovering spans) {
	s.offers = slices.DeleteFunc(s.offers, func(o *offer) bool {
		return o.seal.view.Number <= view && o.seal.spans.overlaps(recovering)
	})
}
