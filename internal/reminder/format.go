package reminder

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// This file is the stored format, which docs/reminders.md describes.

const (
	recordFormat = 1
	// shards is how many parts the timetable has, and so how many silos can share it.
	shards = 32
)

// An id names one reminder.
type id struct {
	grain ident.GrainID
	name  string
}

func (i id) String() string { return "reminder " + ident.Printable(i.name) + " of " + i.grain.String() }

func (i id) shard() int { return int(ident.Hash(i.grain) % shards) }

// path ends the keys of both the record and the entry.
func (i id) path() string { return grainPath(i.grain) + i.name }

func typePath(grainType string) string { return string([]byte{byte(len(grainType))}) + grainType }

func grainPath(grain ident.GrainID) string {
	return typePath(grain.Type) + string(binary.BigEndian.AppendUint16(nil, uint16(len(grain.Key)))) + grain.Key
}

func parsePath(path string) (i id, ok bool) {
	if path == "" || len(path) < 3+int(path[0]) {
		return i, false
	}
	i.grain.Type, path = path[1:1+int(path[0])], path[1+int(path[0]):]
	end := 2 + int(path[0])<<8 + int(path[1])
	if end > len(path) {
		return i, false
	}
	i.grain.Key, i.name = path[2:end], path[end:]
	return i, true
}

// A layout makes the keys of one cluster.
type layout struct{ records, timetable string }

func newLayout(prefix func(keyspace.Area) string) layout {
	return layout{prefix(keyspace.Reminders), prefix(keyspace.Timetable)}
}

func (l layout) record(i id) string { return l.records + i.path() }

func (l layout) ofGrain(grain ident.GrainID) store.Range {
	r := store.Prefix(l.records+grainPath(grain), MaxPerGrain)
	r.Bytes = math.MaxInt // they are few and small, and wanted as of one moment
	return r
}

func (l layout) shard(n int) string { return l.timetable + string([]byte{byte(n)}) }

// moment starts the keys of a shard's entries for a time. It rounds up, so that no
// entry comes due before its reminder.
func (l layout) moment(shard int, t time.Time) string {
	millis := max(0, t.Add(time.Millisecond-1).UnixMilli())
	return l.shard(shard) + string(binary.BigEndian.AppendUint64(nil, uint64(millis)))
}

func (l layout) entry(i id, wake time.Time) string { return l.moment(i.shard(), wake) + i.path() }

// An entry is a reminder's place in the timetable. It has its record's version;
// with any other it is left over, and means nothing.
type entry struct {
	id
	key     string
	version store.Version
	wake    time.Time
}

func (l layout) parseEntry(stored store.Record) (e entry, ok bool) {
	rest := stored.Key[len(l.timetable):]
	if len(rest) < 1+8 {
		return e, false
	}
	e = entry{key: stored.Key, version: stored.Version, wake: time.UnixMilli(int64(binary.BigEndian.Uint64([]byte(rest[1:9]))))}
	e.id, ok = parsePath(rest[9:])
	return e, ok
}

// A body is the value of a reminder's record.
type body struct {
	Schedule Schedule
	// Setting tells apart the times that a name was given a schedule.
	Setting uint64
	// Due is the earliest time of the schedule that no tick has dealt with.
	Due time.Time
	// Wake is the time of the next attempt: Due, or later after a failure.
	Wake      time.Time
	Failures  int
	LastError string
}

// A record is a reminder as it was read. If there is none its version is Absent.
type record struct {
	id
	body
	version store.Version
	// unreadable says why a record that exists has no body.
	unreadable error
}

func (r *record) exists() bool { return r.version != store.Absent }

func decode(i id, stored store.Record) record {
	r := record{id: i, version: stored.Version}
	switch value := stored.Value; {
	case !r.exists():
	case len(value) == 0:
		r.unreadable = errors.New("the record is damaged: it is empty")
	case value[0] != recordFormat:
		r.unreadable = fmt.Errorf("a newer Granary wrote the record in format %d; this one reads format %d", value[0], recordFormat)
	default:
		if b, err := codec.Unmarshal[body](value[1:]); err != nil {
			r.unreadable = fmt.Errorf("the record is damaged: %w", err)
		} else {
			r.body = b
		}
	}
	return r
}

func (l layout) decodeAll(stored []store.Record) ([]record, error) {
	records := make([]record, len(stored))
	for n, s := range stored {
		i, ok := parsePath(s.Key[len(l.records):])
		if !ok {
			return nil, fmt.Errorf("the store holds %s among its reminders, which is no reminder's key", ident.Printable(s.Key))
		}
		records[n] = decode(i, s)
	}
	return records, nil
}

// remove returns the batch that deletes r and its entry, if r is as it was read.
func (l layout) remove(r record) store.Batch {
	batch := store.Batch{{Kind: store.Delete, Key: l.record(r.id), If: r.version}}
	if r.exists() && r.unreadable == nil {
		batch = append(batch, store.Op{Kind: store.Delete, Key: l.entry(r.id, r.Wake), If: store.Any})
	}
	return batch
}

// replace returns the batch that stores next in place of r, if r is as it was read.
func (l layout) replace(r record, next body) (store.Batch, error) {
	encoded, err := codec.Marshal(next)
	if err != nil {
		return nil, err
	}
	batch, version, key := l.remove(r), store.NewVersion(), l.entry(r.id, next.Wake)
	batch[0].Kind, batch[0].Value, batch[0].Version = store.Put, append([]byte{recordFormat}, encoded...), version
	if batch[len(batch)-1].Key == key { // a batch names a key once
		batch = batch[:1]
	}
	return append(batch, store.Op{Kind: store.Put, Key: key, If: store.Any, Version: version}), nil
}
