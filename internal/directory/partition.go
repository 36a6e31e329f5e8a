package directory

import (
	"sync"
	"sync/atomic"

	"github.com/granary/granary/internal/ident"
)

const (
	shardBits  = 10
	shardShift = 64 - shardBits
	// sweepStride is how many entries a sweep visits in one hold of a lock.
	sweepStride = 256
)

// An epoch is what operations need to know of the steward's state. It never
// changes: a new view or a released lock makes a new epoch.
type epoch struct {
	number uint64
	view   uint64
	ring   ring
	// open is the positions that are owned and not locked.
	open spans
	// links has the view's members, this silo included.
	links map[ident.SiloID]*link
}

// alive reports whether silo is a member. Entries name only silos of this view
// or an earlier one, so for them false means dead.
func (e *epoch) alive(silo ident.SiloID) bool { return e.links[silo] != nil }

// A partition holds the entries of the ranges that a silo owns.
//
// An operation reads the epoch while it holds its shard's lock, and a move
// starts after its epoch is published and then takes the same locks. So an
// operation either finds its range closed, or is seen by the move.
type partition struct {
	epoch atomic.Pointer[epoch]
	// Shards are slices of the ring, so a move visits only those it concerns.
	shards [1 << shardBits]shard
}

type shard struct {
	mu      sync.Mutex
	entries map[ident.GrainID]entry
}

type entry struct {
	host ident.SiloID
	// seq orders the claims of one host, apart from its inherited bit.
	seq uint64
}

// inherited marks an entry that replaced a bequeathed one, so that a repeated
// request gets the same answer. A hand-off keeps the mark; a recovery does not.
const inherited = 1 << 63

func (e entry) is(host ident.SiloID, seq uint64) bool {
	return e.host == host && e.seq&^inherited == seq
}

// apply performs o for a silo, provided that view is still the current one.
func (p *partition) apply(view uint64, from ident.SiloID, o *op, position uint64) result {
	s := &p.shards[position>>shardShift]
	s.mu.Lock()
	defer s.mu.Unlock()
	now := p.epoch.Load()
	if now.view != view || !now.open.contains(position) {
		return result{}
	}
	held, found := s.entries[o.Grain]
	bequeathed := found && o.From != nil && held.is(o.From.Silo, o.From.Seq)
	if found && held.host != from && !now.alive(held.host) {
		held, found = entry{}, false
	}
	supersedes := held.host == from && held.seq&^inherited <= o.Seq
	switch {
	case o.Kind == opRegister && held.is(from, o.Seq): // a repeat
	case o.Kind == opRegister && bequeathed:
		held = entry{from, o.Seq | inherited}
		s.put(o.Grain, held)
	case o.Kind == opRegister && (!found || supersedes):
		held = entry{from, o.Seq}
		s.put(o.Grain, held)
	case o.Kind == opUnregister && supersedes:
		held = entry{}
		delete(s.entries, o.Grain)
	}
	return result{Served: true, Host: held.host, Direct: held == entry{from, o.Seq | inherited}}
}

func (s *shard) put(id ident.GrainID, e entry) {
	if s.entries == nil {
		s.entries = make(map[ident.GrainID]entry)
	}
	s.entries[id] = e
}

// install adds the records that lie in the locked set.
func (p *partition) install(records []record, set spans) {
	for _, r := range records {
		position := ident.Hash(r.Grain)
		if !set.contains(position) {
			continue
		}
		s, arrived := &p.shards[position>>shardShift], entry{r.Host, r.Seq}
		s.mu.Lock()
		if held, found := s.entries[r.Grain]; p.epoch.Load().alive(r.Host) && (!found || arrived.outranks(held)) {
			s.put(r.Grain, arrived)
		}
		s.mu.Unlock()
	}
}

// outranks picks the same entry whichever arrives first. Two hosts report one
// grain only to a recovery that a later one has overtaken, whose grants the
// watermark voids, so any fixed order will do.
func (e entry) outranks(other entry) bool {
	if e.host == other.host {
		return e.seq > other.seq
	}
	return e.host.Compare(other.host) < 0
}

// extract removes the entries of a closed set, and returns them.
func (p *partition) extract(set spans) (records []record) {
	for _, within := range set {
		for i := within.First >> shardShift; i <= within.Last>>shardShift; i++ {
			p.shards[i].sweep(func(r record) bool {
				if !set.contains(ident.Hash(r.Grain)) {
					return false
				}
				records = append(records, r)
				return true
			})
		}
	}
	return records
}

// purge removes the entries of dead hosts. Operations already ignore them.
func (p *partition) purge() {
	for i := range p.shards {
		p.shards[i].sweep(func(r record) bool { return !p.epoch.Load().alive(r.Host) })
	}
}

// sweep visits every entry that is present throughout, and removes those for
// which remove returns true.
func (s *shard) sweep(remove func(record) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	visited := 0
	for id, e := range s.entries {
		if remove(record{id, e.host, e.seq}) {
			delete(s.entries, id)
		}
		// Let waiting operations in. A map may change between steps of its iteration.
		if visited++; visited%sweepStride == 0 {
			s.mu.Unlock()
			s.mu.Lock()
		}
	}
	if len(s.entries) == 0 {
		s.entries = nil // maps never shrink
	}
}
