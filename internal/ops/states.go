package ops

import (
	"context"
	"iter"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/persist"
)

const (
	// listedBytesMax is the largest payload that a listing of a type shows.
	listedBytesMax = 64 << 10
	// pageBytes and pageReadBytes end a page early, once it shows or has read so much.
	pageBytes     = 4 << 20
	pageReadBytes = 32 << 20
	// scanStates bounds a scan, which brings along values of any size.
	scanStates = 64
)

// States returns a page of a type's stored states, in which shorter keys come first
// and a grain's states are adjacent. A page of large states ends before its limit.
func (a *API) States(ctx context.Context, grainType, from string, limit int) (granary.Page[State], error) {
	return a.states(ctx, grainType, nil, from, limit)
}

// GrainStates is [API.States] for one grain, and omits no value. The page is empty
// if the grain has no state.
func (a *API) GrainStates(ctx context.Context, id granary.GrainID, from string, limit int) (granary.Page[State], error) {
	return a.states(ctx, id.Type, &id.Key, from, limit)
}

func (a *API) states(ctx context.Context, given string, key *string, from string, limit int) (granary.Page[State], error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) (none granary.Page[State], err error) {
		if err := cursor.CheckLimit(limit); err != nil {
			return none, err
		}
		grainType, err := matchType(ctx, source, given)
		if err != nil {
			return none, err
		}
		start, shown := "", listedBytesMax
		if key != nil {
			shown = persist.MaxValueBytes
			if start, err = persist.PlaceOf(granary.GrainID{Type: grainType, Key: *key}); err != nil {
				return none, invalid("%w", err)
			}
		}
		scope := source.Journal.Prefix(0) + "states of " + grainType + " " + start
		place, err := cursor.Decode(scope, from)
		if err != nil {
			return none, err
		}
		page := granary.Page[State]{Limit: limit, Content: []State{}}
		size, read := 0, 0
		for s, err := range walkStates(ctx, source.Journal, grainType, start+string(place), limit+1) {
			if err != nil {
				return none, err
			}
			if key != nil && s.Grain.Key != *key {
				break
			}
			if len(page.Content) == limit || size >= pageBytes || read >= pageReadBytes {
				page.Next = cursor.Encode(scope, []byte(s.Place[len(start):]))
				break
			}
			state := showState(s, shown)
			page.Content, size, read = append(page.Content, state), size+len(state.Value), read+state.Bytes
		}
		return page, nil
	})
}

// walkStates yields a type's states from a place on. want is how many are likely to be taken.
func walkStates(ctx context.Context, j *persist.Journal, grainType, from string, want int) iter.Seq2[persist.Stored, error] {
	return func(yield func(persist.Stored, error) bool) {
		walk := j.Walk(grainType)
		for {
			states, more, err := walk.Read(ctx, from, min(max(want, 1), scanStates))
			if err != nil {
				yield(persist.Stored{}, err)
				return
			}
			for _, s := range states {
				if !yield(s, nil) {
					return
				}
				from, want = s.Place+"\x00", want-1
			}
			if !more {
				return
			}
		}
	}
}

func showState(s persist.Stored, largest int) State {
	record, err := s.Open()
	state := State{Key: Key(s.Grain.Key), State: s.Name, Bytes: len(record.Value), Shape: record.Shape}
	if state.Omitted = state.Bytes > largest; err == nil && !state.Omitted {
		state.Value, err = codec.JSON(record.Value)
	}
	if err != nil {
		state.Error = err.Error()
	}
	return state
}
