package reminder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// Info describes a reminder that is set.
type Info struct {
	Grain    ident.GrainID
	Name     string
	Schedule Schedule
	// Due is the time of the next tick. It is in the past while that tick runs or fails.
	Due time.Time
	// Failures counts the failed attempts at that tick.
	Failures int
	// RetryAt is the time of the next attempt, and zero unless one has failed.
	RetryAt time.Time
	// LastError is the last failure's text. For a record that cannot be read it says
	// why, and only Grain and Name are set besides.
	LastError string
}

func describe(records []record) []Info {
	infos := make([]Info, len(records))
	for n, r := range records {
		info := Info{Grain: r.grain, Name: r.name, Schedule: r.Schedule, Due: r.Due, Failures: r.Failures, LastError: r.LastError}
		if r.Failures > 0 {
			info.RetryAt = r.Wake
		}
		if r.unreadable != nil {
			info.LastError = r.unreadable.Error()
		}
		infos[n] = info
	}
	return infos
}

// A Scope selects reminders. The zero Scope selects all.
type Scope struct {
	path    string
	mistake error
}

// OfType selects the reminders of one grain type.
func OfType(name string) Scope {
	if err := ident.CheckName(name); err != nil {
		return Scope{mistake: fmt.Errorf("the grain type: %w", err)}
	}
	return Scope{path: typePath(name)}
}

// OfGrain selects the reminders of one grain.
func OfGrain(grain ident.GrainID) Scope {
	if len(grain.Key) > ident.MaxKeyTextBytes {
		return Scope{mistake: fmt.Errorf("the key has %d bytes; the limit is %d", len(grain.Key), ident.MaxKeyTextBytes)}
	}
	return Scope{grainPath(grain), OfType(grain.Type).mistake}
}

func clusterLayout(cluster string) (layout, error) {
	if err := ident.CheckName(cluster); err != nil {
		return layout{}, fmt.Errorf("the cluster: %w", err)
	}
	return newLayout(func(a keyspace.Area) string { return a.Prefix(cluster) }), nil
}

// List returns a page of reminders from a store's data table, those of one type
// and of one grain together. It needs no silo. The empty cursor starts, and an
// empty next ends.
func List(ctx context.Context, data store.Table, cluster string, scope Scope, from string, limit int) (page []Info, next string, err error) {
	l, badCluster := clusterLayout(cluster)
	prefix := l.records + scope.path
	position, badCursor := cursor.Decode(prefix, from)
	if err := errors.Join(badCluster, scope.mistake, badCursor, cursor.CheckLimit(limit)); err != nil {
		return nil, "", fmt.Errorf("listing reminders: %w", err)
	}
	r := store.Prefix(prefix, limit+1)
	r.From += string(position)
	stored, err := data.Scan(ctx, r)
	if err != nil {
		return nil, "", fmt.Errorf("listing reminders: %w", err)
	}
	if len(stored) > limit {
		stored, next = stored[:limit], cursor.Encode(prefix, []byte(stored[limit].Key[len(prefix):]))
	} else if rest, more := r.Rest(stored); more {
		next = cursor.Encode(prefix, []byte(rest.From[len(prefix):]))
	}
	records, err := l.decodeAll(stored)
	if err != nil {
		return nil, "", err
	}
	return describe(records), next, nil
}

// Delete removes a reminder from a store's data table, and reports whether there
// was one. It needs no silo, and is safe beside any: a tick that is under way may
// still run, but cannot bring the reminder back. After an error it can be repeated.
func Delete(ctx context.Context, data store.Table, cluster string, grain ident.GrainID, name string) (found bool, err error) {
	i := id{grain, name}
	l, err := clusterLayout(cluster)
	err = errors.Join(err, OfGrain(grain).mistake, checkName(name))
	for err == nil && !found {
		var stored []store.Record
		if stored, err = data.Get(ctx, l.record(i)); err != nil || stored[0].Version == store.Absent {
			break
		}
		found, err = store.Apply(ctx, data, l.remove(decode(i, stored[0]))...)
	}
	if err != nil {
		return false, fmt.Errorf("deleting %v: %w", i, err)
	}
	return found, nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > ident.MaxNameBytes:
		return fmt.Errorf("the name has %d bytes; the limit is %d", len(name), ident.MaxNameBytes)
	}
	return nil
}
