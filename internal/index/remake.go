package index

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/persist"
)

// Only an activation shows which states a grain declares. Until one has, these
// signs of a wrong name or Go type hold an index up.
const untilConfirmed = "; if that is as it should be, filling goes on once any grain of the type is called"

var errStrange = errors.New("it has fields that the index's Go type lacks" + untilConfirmed)

// A remake is a record with the entries that it lists, and those that it should.
type remake struct {
	*persist.Stored
	record persist.Record
	listed listing
	own    []string // what the index's function gives today
	// doubtful is set if the index may have the wrong Go type. That holds up a filling,
	// but not a comparison, which would never come back to the record.
	doubtful bool
}

// remake applies the function to a stored state, whose references call from site.
func (x *Hosted) remake(s *persist.Stored, site ident.Site) (r remake, err error) {
	r.Stored = s
	if r.record, err = s.Open(); err != nil {
		return r, err
	}
	if r.listed, err = listingOf(r.record); err != nil {
		return r, err
	}
	// Even entries that are there may stem from another shape, so all are made afresh.
	upgraded, err := x.Upgrades.Upgrade(s.Name, r.record, site)
	if err != nil {
		return r, err
	}
	state, strange, err := x.Decode(upgraded.Value, site)
	if err != nil {
		return r, fmt.Errorf("it cannot be read as %v: %w", x.StateType, err)
	}
	r.doubtful = strange && !slices.ContainsFunc(r.listed.entries, x.owns) && !x.confirmed.Load()
	r.own, err = x.entries(nil, state)
	return r, err
}

// outdated reports whether the record lists other entries of x than it should.
func (r remake) outdated(x *Hosted) bool {
	had := slices.DeleteFunc(slices.Clone(r.listed.entries), func(entry string) bool { return !x.owns(entry) })
	return !slices.Equal(had, slices.Compact(slices.Sorted(slices.Values(r.own))))
}

// A takenValue is an entry of a unique index, and the key of the grain that has it.
type takenValue struct{ entry, holder string }

// falseHolder returns the holder's record if it has the value only by an earlier shape
// or function. A holder that cannot be read has it by right.
func (x *Hosted) falseHolder(ctx context.Context, j *persist.Journal, site ident.Site, taken takenValue) (*remake, error) {
	place, err := persist.PlaceOf(ident.GrainID{Type: x.GrainType, Key: taken.holder})
	if err != nil {
		return nil, err
	}
	states, _, err := j.Walk(x.GrainType).Read(ctx, place+x.State, 1)
	if err != nil || len(states) == 0 || states[0].Place != place+x.State {
		return nil, err
	}
	r, unreadable := x.remake(&states[0], site)
	if unreadable != nil || slices.Contains(r.own, taken.entry) || !slices.Contains(r.listed.entries, taken.entry) {
		return nil, nil //nolint:nilerr // see above
	}
	return &r, nil
}
