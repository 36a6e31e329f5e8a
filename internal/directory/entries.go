package directory

import (
	"iter"

	"github.com/granary/granary/internal/ident"
)

// An Entry is one registration. A grain that registers again gets an unequal one.
type Entry struct {
	Grain ident.GrainID
	Host  ident.SiloID
	seq   uint64
}

// Entries yields the entries in this silo's partition that have live hosts. It holds
// no lock while it yields.
func (d *Directory) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var records []record
		for i := range d.shards {
			records = records[:0]
			d.shards[i].sweep(func(r record) bool {
				records = append(records, r)
				return false
			})
			for _, r := range records {
				if d.epoch.Load().alive(r.Host) && !yield(Entry{r.Grain, r.Host, r.Seq}) {
					return
				}
			}
		}
	}
}

// Holds reports whether [Directory.Entries] would still yield e.
func (d *Directory) Holds(e Entry) bool {
	s := &d.shards[ident.Hash(e.Grain)>>shardShift]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[e.Grain] == entry{e.Host, e.seq} && d.epoch.Load().alive(e.Host)
}

// Moving reports whether ranges are on their way to or from this silo.
func (d *Directory) Moving() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.steward.moves) > 0
}
