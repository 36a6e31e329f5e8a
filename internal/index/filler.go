package index

import (
	"context"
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

// step fills the next few records, and commits them together with its progress.
func (f *filler) step(ctx context.Context) (progress, error) {
	x, j := f.index, f.keeper.Journal
	before := f.status.indexes[x.Mark()]
	states, more, err := f.walk.Read(ctx, string(before.From), math.MaxInt)
	if err != nil {
		return before, err
	}
	rewrites, obstacle := f.plan(states)
	first, taken, err := f.checkClaims(ctx, rewrites)
	if err != nil {
		return before, err
	}
	var ops []store.Op
	switch {
	case taken == nil:
	case first > 0: // the holder may be among these, and give the value up
		rewrites, obstacle = rewrites[:first], nil
	default:
		if ops, err = f.release(ctx, taken); err != nil {
			return before, err
		}
		if rewrites, obstacle = nil, nil; ops == nil {
			obstacle = x.duplicate(taken.entry, taken.holder)
		}
	}

	p := before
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
		p = progress{Index: p.Index, Token: p.Token, Shape: p.Shape, Makers: p.Makers, Complete: true}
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

// relist returns the change that gives a record these entries.
func (f *filler) relist(r remake, entries []string) change {
	r.record.Version, r.record.Entries = store.NewVersion(), listing{r.listed.written, entries}.encodeAlways()
	c := changeOf(f.keeper.Journal.Prefix(keyspace.Indexes), r.Grain.Key, r.listed.entries, entries, r.record.Version)
	c.ops = append(c.ops, r.Replace(r.record))
	return c
}

func (f *filler) changeFor(s *persist.Stored) (change, error) {
	x := f.index
	if s.Name != x.State {
		return change{}, nil
	}
	r, err := x.remake(s, f.keeper.Site)
	if r.doubtful {
		return change{}, errStrange
	}
	if err != nil || !r.outdated(x) {
		return change{}, err
	}
	// As in any write from this silo, the entries of indexes that it lacks go.
	kept := slices.DeleteFunc(slices.Clone(r.listed.entries), func(entry string) bool {
		return x.owns(entry) || ownerOf(f.keeper.Types[x.GrainType], entry) == nil
	})
	entries, err := tidy(append(kept, r.own...))
	if err != nil {
		return change{}, err
	}
	return f.relist(r, entries), nil
}

// release returns the operations that take a value from a false holder, or nil if it
// is the holder's by right. A false one is further on in the walk, and gets its new
// entries there.
func (f *filler) release(ctx context.Context, taken *takenValue) ([]store.Op, error) {
	x := f.index
	r, err := x.falseHolder(ctx, f.keeper.Journal, f.keeper.Site, *taken)
	if r == nil {
		return nil, err
	}
	outdated := func(entry string) bool { return x.owns(entry) && !slices.Contains(r.own, entry) }
	return f.relist(*r, slices.DeleteFunc(slices.Clone(r.listed.entries), outdated)).ops, nil
}

// checkClaims finds the first rewrite that claims another grain's unique value.
func (f *filler) checkClaims(ctx context.Context, rewrites []rewrite) (first int, _ *takenValue, err error) {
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
				return i, &takenValue{claim.claims, holder}, nil
			}
			holders[claim.key] = r.Grain.Key
		}
	}
	return 0, nil, nil
}
