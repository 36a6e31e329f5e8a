package ops

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/store"
)

// sampledStates is how many records [API.StoredTypes] reads to name a type's states.
const sampledStates = 32

// readStore runs a read of the store, which needs no silo, by the rules of a query.
func readStore[T any](ctx context.Context, a *API, read func(context.Context, index.Source) (T, error)) (result T, err error) {
	err = router.OriginOf(a.caller).Query(ctx, func(ctx context.Context, source index.Source) (err error) {
		result, err = read(ctx, source)
		return err
	})
	if errors.Is(err, cursor.ErrInvalid) || errors.Is(err, cursor.ErrLimit) {
		err = invalid("%w", err)
	}
	return result, err
}

// StoredTypes lists, by name, the grain types that have anything in the store.
// It takes a few reads for each type, however many grains there are.
func (a *API) StoredTypes(ctx context.Context) ([]StoredType, error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) ([]StoredType, error) {
		areas, err := storedTypes(ctx, source.Journal)
		if err != nil {
			return nil, err
		}
		types := []StoredType{}
		for _, name := range slices.Sorted(maps.Keys(areas)) {
			t, err := describeType(ctx, source.Journal, name)
			if err != nil {
				return nil, err
			}
			t.HasReminders = slices.Contains(areas[name], keyspace.Reminders)
			types = append(types, t)
		}
		return types, nil
	})
}

func describeType(ctx context.Context, j *persist.Journal, name string) (StoredType, error) {
	t := StoredType{Name: name, States: []string{}, Indexes: []StoredIndex{}}
	indexes, err := index.OfType(ctx, j, name)
	if err != nil {
		return t, err
	}
	for _, x := range indexes {
		t.States = append(t.States, x.State)
		t.Indexes = append(t.Indexes, StoredIndex{
			Name: x.Name, State: x.State, Kind: x.Kind.String(), Unique: x.Unique, Multi: x.Multi, Version: x.Version,
			Complete: x.Complete, Obstacle: x.Obstacle,
		})
	}
	sampled := 0
	for s, err := range walkStates(ctx, j, name, "", sampledStates+1) {
		if err != nil {
			return t, err
		}
		if sampled++; sampled > sampledStates {
			t.Sampled = true
			break
		}
		t.States = append(t.States, s.Name)
	}
	slices.Sort(t.States)
	t.States = slices.Compact(t.States)
	return t, nil
}

// TypeNames lists the users' grain types that are stored or hosted, sorted.
func (a *API) TypeNames(ctx context.Context) ([]string, error) {
	return readStore(ctx, a, typeNames)
}

// MatchType returns the stored or hosted grain type that a name means. See [MatchName].
func (a *API) MatchType(ctx context.Context, given string) (string, error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) (string, error) { return matchType(ctx, source, given) })
}

func typeNames(ctx context.Context, source index.Source) ([]string, error) {
	areas, err := storedTypes(ctx, source.Journal)
	if err != nil {
		return nil, err
	}
	for _, name := range hostedTypes(source.Members.View().Members...) {
		if !strings.HasPrefix(name, "granary:") {
			areas[name] = nil
		}
	}
	return slices.Sorted(maps.Keys(areas)), nil
}

func matchType(ctx context.Context, source index.Source, given string) (string, error) {
	if slices.Contains(hostedTypes(source.Members.View().Members...), given) {
		return given, nil
	}
	if ident.CheckName(given) == nil {
		if first, _, err := source.Journal.Walk(given).Read(ctx, "", 1); err != nil || len(first) > 0 {
			return given, err
		}
	}
	known, err := typeNames(ctx, source)
	if err != nil {
		return "", err
	}
	return MatchName("grain type", given, known)
}

// storedTypes maps each stored type to the areas that have records of it. It reads
// one record of each, and leaps over the rest.
func storedTypes(ctx context.Context, j *persist.Journal) (map[string][]keyspace.Area, error) {
	types := map[string][]keyspace.Area{}
	for _, area := range []keyspace.Area{keyspace.States, keyspace.Reminders, keyspace.IndexStatus} {
		prefix := j.Prefix(area)
		for r := store.Prefix(prefix, 1); r.From < r.Before; {
			first, err := j.Scan(ctx, r)
			if err != nil {
				return nil, err
			}
			if len(first) == 0 {
				break
			}
			name := first[0].Key[len(prefix):]
			r.From = first[0].Key + "\x00"
			if area != keyspace.IndexStatus { // the others start with a length and the name
				if name == "" || int(name[0]) >= len(name) {
					continue
				}
				r.From, name = store.Prefix(prefix+name[:1+int(name[0])], 1).Before, name[1:1+int(name[0])]
			}
			types[name] = append(types[name], area)
		}
	}
	return types, nil
}
