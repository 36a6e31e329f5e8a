package index

import (
	"context"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/shape"
	"github.com/granary/granary/store"
)

// A status is the record that says how far the indexes of one type are filled.
type status struct {
	key     string
	version store.Version
	// indexes is keyed by mark. One that is missing has not begun.
	indexes map[string]progress
}

type progress struct {
	// Index lets an operator query it without the Go types.
	Index description
	// Token tells this filling from every other. It is never 0.
	Token    uint64
	Complete bool
	// Shape is that of the state from which the entries are made.
	Shape uint8
	// From is the place in the type's states before which all have their entries.
	From []byte
	// Met is set once one of those was the index's state.
	Met bool
	// Filler is the silo that is at work on it.
	Filler string
	// Obstacle is why it cannot get past From.
	Obstacle string
	// Makers are the builds that may have made its entries. See [comparison].
	Makers map[string]maker
	// Disputed is set while it waits for its hosts to be of one build.
	Disputed bool
}

func statusKey(j *persist.Journal, grainType string) string {
	return j.Prefix(keyspace.IndexStatus) + grainType
}

// statusOf takes a record that it cannot read for one in which nothing has begun,
// which is always safe.
func statusOf(record store.Record, key string) (s *status, readable bool) {
	s = &status{key: key, version: record.Version}
	var err error
	if record.Version != store.Absent {
		s.indexes, err = codec.Unmarshal[map[string]progress](record.Value)
	}
	if err != nil || s.indexes == nil {
		s.indexes = map[string]progress{}
	}
	return s, err == nil
}

// completeToken returns 0 unless a status calls the index complete. Every query asks,
// so it decodes no more than that.
func (x *Index) completeToken(status store.Record) uint64 {
	indexes, err := codec.Unmarshal[map[string]struct {
		Token    uint64
		Complete bool
	}](status.Value)
	if p := indexes[x.Mark()]; err == nil && p.Complete {
		return p.Token
	}
	return 0
}

func readStatus(ctx context.Context, j *persist.Journal, grainType string) (*status, error) {
	key := statusKey(j, grainType)
	records, err := j.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	s, _ := statusOf(records[0], key)
	return s, nil
}

// save commits the status together with more, unless another has changed it.
func (s *status) save(j *persist.Journal, more ...store.Op) error {
	value, err := codec.Marshal(s.indexes)
	if err != nil {
		return err
	}
	put := store.Op{Kind: store.Put, Key: s.key, If: s.version, Value: value, Version: store.NewVersion()}
	if err = j.Apply(append(store.Batch{put}, more...)); err == nil {
		s.version = put.Version
	}
	return err
}

// lacking returns a member that hosts the index's type without it, or nil.
func (x *Index) lacking(view *membership.View) *membership.Member {
	mark := x.Mark()
	for i := range view.Members {
		m := &view.Members[i]
		if _, hosts := m.Types[x.GrainType]; hosts && !m.Hosts(x.GrainType, mark) {
			return m
		}
	}
	return nil
}

// agreed reports whether every host of the type has the index, on the same shape.
func (x *Index) agreed(view *membership.View) bool { return x.lacking(view) == nil && !x.mixed(view) }

// shapeOn returns the shape in which a member writes the index's state.
func (x *Index) shapeOn(m *membership.Member) (n int) {
	for m.Hosts(x.GrainType, shape.Mark(x.State, n+1)) {
		n++
	}
	return n
}

// mixed reports whether the hosts of the type write the state in several shapes.
func (x *Index) mixed(view *membership.View) bool {
	shapes := map[int]bool{}
	for i := range view.Members {
		if m := &view.Members[i]; m.Hosts(x.GrainType, x.Mark()) {
			shapes[x.shapeOn(m)] = true
		}
	}
	return len(shapes) > 1
}
