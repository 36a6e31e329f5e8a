package persist

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// scanRecords is how many states one scan asks for.
const scanRecords = 256

// A Walk reads the stored states of one grain type in the order of their keys,
// in which those of one grain are adjacent.
type Walk struct {
	journal           *Journal
	grainType, prefix string
}

// Walk prepares to read the states of a grain type.
func (j *Journal) Walk(grainType string) *Walk {
	return &Walk{journal: j, grainType: grainType, prefix: typePrefix(j.states, grainType)}
}

// A Stored is one state that a [Walk] met.
type Stored struct {
	Grain ident.GrainID
	Name  string
	// Place is where it stands in the walk.
	Place  string
	record store.Record
}

// Read returns at most limit states from a place on, and whether more may follow.
// The empty place is the start.
func (w *Walk) Read(ctx context.Context, from string, limit int) (states []Stored, more bool, err error) {
	r := store.Prefix(w.prefix, min(scanRecords, limit))
	r.From += from
	records, err := w.journal.Scan(ctx, r)
	if err != nil {
		return nil, false, err
	}
	states = make([]Stored, len(records))
	for i, record := range records {
		place := record.Key[len(w.prefix):]
		key, name, ok := splitStateKey(place)
		if !ok {
			return nil, false, fmt.Errorf("the store holds %s among its states, which is no state's key", ident.Printable(record.Key))
		}
		states[i] = Stored{ident.GrainID{Type: w.grainType, Key: key}, name, place, record}
	}
	_, more = r.Rest(records)
	return states, more, nil
}

// NextGrain returns the first place past every state of s's grain.
func (s *Stored) NextGrain() string {
	return store.Prefix(s.Place[:len(s.Place)-len(s.Name)], 1).Before
}

// Open takes the state out of its envelope.
func (s *Stored) Open() (Record, error) { return open(s.record) }

// Replace returns the operation that stores next, if the state is still as it was met.
func (s *Stored) Replace(next Record) store.Op {
	return store.Op{Kind: store.Put, Key: s.record.Key, If: s.record.Version, Value: seal(nil, next), Version: next.Version}
}
