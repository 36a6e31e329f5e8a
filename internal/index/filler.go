package index

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// stepBytes is the size past which a filler's commit takes on no more records.
const stepBytes = 1 << 20

// A filler adds one index's entries to the states that were written without them.
//
// A step fails if a grain writes one of its records meanwhile. That record then
// needs no filling, so even a busy grain is in the way only once.
type filler struct {
	keeper *Keeper
	index  *Hosted
	status *status
	walk   *persist.Walk
}

// A rewrite gives one record its entries.
type rewrite struct {
	*persist.Stored
	change
}

// Only an activation shows which states a grain declares. Until one has, these
// signs of a wrong name or Go type hold an index up.
const untilConfirmed = "; if that is as it should be, filling goes on once any grain of the type is called"

var errStrange = errors.New("it has fields that the index's Go type lacks" + untilConfirmed)

// step fills the next few records, and commits them together with its progress.
func (f *filler) step(ctx context.Context) (progress, error) {
	x, j := f.index, f.keeper.Journal
	before := f.status.indexes[x.Mark()]
	states, more, err := f.walk.Read(ctx, string(before.From), math.MaxInt)
	if err != nil {
		return before, err
	}
	rewrites, obstacle := f.plan(states)
	first, duplicate, err := f.checkClaims(ctx, rewrites)
	if err != nil {
		return before, err
	}
	if duplicate != nil {
		rewrites, obstacle = rewrites[:first], duplicate
	}

	p := before
	var ops []store.Op
	for _, r := range rewrites {
		ops = append(ops, r.ops...)
		p.From, p.Met = []byte(r.Place+"\x00"), p.Met || r.Name == x.State
	}
	if obstacle != nil {
		obstacle = fmt.Errorf("state %s of %v: %w", x.State, states[len(rewrites)].Grain, obstacle)
	} else if p.Complete = !more && len(rewrites) == len(states); p.Complete && len(p.From) > 0 && !p.Met && !x.confirmed.Load() {
		p.Complete, obstacle = false, fmt.Errorf("grains are stored, but none has a state named %q%s", x.State, untilConfirmed)
	}
	p.Filler, p.Obstacle = f.keeper.Self.String(), ""
	if obstacle != nil {
		if p.Obstacle = obstacle.Error(); p.Obstacle == before.Obstacle && len(rewrites) == 0 {
			return before, nil
		}
	}
	if p.Complete {
		p = progress{Index: p.Index, Token: p.Token, Shape: p.Shape, Complete: true}
	}
	f.status.indexes[x.Mark()] = p
	if err := f.status.save(j, ops...); err != nil {
		return before, err
	}
	if obstacle != nil {
		f.keeper.Logger.Warn("an index cannot be filled", "type", x.GrainType, "index", x.Name, "error", obstacle)
	}
	return p, nil
}

// plan returns a rewrite, which may be empty, for each of the first states: as many
// as fit one batch, or come before an obstacle.
func (f *filler) plan(states []persist.Stored) (rewrites []rewrite, obstacle error) {
	ops, bytes := 1, 0 // the status takes one
	for i := range states {
		c, err := f.changeFor(&states[i])
		if err != nil {
			return rewrites, err
		}
		ops += len(c.ops)
		for _, op := range c.ops {
			bytes += len(op.Key) + len(op.Value)
		}
		if i > 0 && (ops > persist.MaxBatchOps || bytes > stepBytes) {
			break
		}
		rewrites = append(rewrites, rewrite{&states[i], c})
	}
	return rewrites, nil
}

func (f *filler) changeFor(s *persist.Stored) (change, error) {
	x := f.index
	if s.Name != x.State {
		return change{}, nil
	}
	record, err := s.Open()
	if err != nil {
		return change{}, err
	}
	listed, err := listingOf(record)
	if err != nil {
		return change{}, err
	}
	// Even entries that are there may stem from another shape, so all are made afresh.
	upgraded, err := x.Upgrades.Upgrade(s.Name, record, f.keeper.Site)
	if err != nil {
		return change{}, err
	}
	had := slices.ContainsFunc(listed.entries, x.owns)
	state, strange, err := x.Decode(upgraded.Value, f.keeper.Site)
	switch {
	case err != nil:
		return change{}, fmt.Errorf("it cannot be read as %v: %w", x.StateType, err)
	case strange && !had && !x.confirmed.Load():
		return change{}, errStrange
	}
	// As in any write from this silo, the entries of indexes that it lacks go.
	kept := slices.DeleteFunc(slices.Clone(listed.entries), func(entry string) bool {
		return x.owns(entry) || ownerOf(f.keeper.Types[x.GrainType], entry) == nil
	})
	entries, err := x.entries(kept, state)
	if err != nil || !had && len(entries) == len(kept) {
		return change{}, err
	}
	if entries, err = tidy(entries); err != nil || slices.Equal(entries, listed.entries) {
		return change{}, err
	}
	record.Version, record.Entries = store.NewVersion(), listing{listed.written, entries}.encodeAlways()
	c := changeOf(f.keeper.Journal.Prefix(keyspace.Indexes), s.Grain.Key, listed.entries, entries, record.Version)
	c.ops = append(c.ops, s.Replace(record))
	return c, nil
}

// checkClaims finds the first rewrite that claims another grain's unique value.
func (f *filler) checkClaims(ctx context.Context, rewrites []rewrite) (first int, duplicate, err error) {
	var keys []string
	for _, r := range rewrites {
		keys = append(keys, keysOf(r.claims)...)
	}
	held, err := f.keeper.Journal.Get(ctx, keys...)
	if err != nil {
		return 0, nil, err
	}
	holders := map[string]string{}
	for i, claim := range held {
		if claim.Version != store.Absent {
			holders[keys[i]] = holderOf(claim)
		}
	}
	for i, r := range rewrites {
		for _, claim := range r.claims {
			if holder, taken := holders[claim.key]; taken && holder != r.Grain.Key {
				return i, f.index.duplicate(claim.claims, holder), nil
			}
			holders[claim.key] = r.Grain.Key
		}
	}
	return 0, nil, nil
}
