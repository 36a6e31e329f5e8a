package index

import (
	"cmp"
	"context"
	"slices"

	"github.com/granary/granary/internal/persist"
)

// A description is a [Definition] as its type's status holds it.
type description struct {
	State, Name, Kind string
	Unique, Multi     bool
	Version           int
}

func (d Definition) describe() description {
	return description{d.State, d.Name, d.Kind.String(), d.Unique, d.Multi, d.Version}
}

// A Stored is an index as the store describes it. It has no [Code], so it can be
// queried but not hosted.
type Stored struct {
	*Index
	Complete bool
	Obstacle string
}

// OfType returns the indexes of a grain type that have begun to be filled, by name.
func OfType(ctx context.Context, j *persist.Journal, grainType string) ([]Stored, error) {
	s, err := readStatus(ctx, j, grainType)
	if err != nil {
		return nil, err
	}
	var indexes []Stored
	for mark, p := range s.indexes {
		d := p.Index
		x := New(Definition{grainType, d.State, d.Name, kindNamed(d.Kind), d.Unique, d.Multi, d.Version}, Code{}, nil)
		if x.Mark() == mark { // or else it is damaged, or only a newer build can query it
			indexes = append(indexes, Stored{x, p.Complete, p.Obstacle})
		}
	}
	slices.SortFunc(indexes, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Mark(), b.Mark()))
	})
	return indexes, nil
}
