// Package ordered keeps a list of byte strings in the store, on behalf of one
// reentrant grain. It is what directories and collections are made of.
package ordered

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/groupcommit"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/store"
)

const (
	pageBytes = 4 << 20       // a page ends with the entry that takes it past this
	scanBytes = 2 * pageBytes // one scan mostly brings a page and the entry after it
)

// A List is a sequence of entries with rising ids that are never used again. Its
// values are either keys, which are unique, or a fingerprint followed by any bytes.
// Its methods need the grain's turn.
//
// Every commit replaces the header on the condition of its version, so the header
// in memory is the stored one, and other records need no conditions of their own.
// A commit keeps the turn, and discards the activation if it fails. A read gives
// up the turn and must get it back to answer: by then whatever it saw has been
// acknowledged, or the read fails with the activation.
type List struct {
	activation *catalog.Activation
	key        string
	header     header
	version    store.Version
	era        era
	filter     *filter // nil until a key is added
	sweptTo    string
	queue      groupcommit.Queue[pending]
}

// An Entry is one element of a list.
type Entry struct {
	ID    uint64
	Value string
}

// Encoding returns what follows the fingerprint in a value that is not a key.
func (e Entry) Encoding() string { return e.Value[min(SumBytes, len(e.Value)):] }

// A Page is a run of entries.
type Page struct {
	Entries []Entry
	More    bool
}

// Open reads the header of the named list.
func Open(ctx context.Context, a *catalog.Activation, name string) (*List, error) {
	key := headerKey(a.Journal().Prefix(keyspace.Collections), name)
	h, version, err := readHeader(ctx, a.Journal(), key)
	if err != nil {
		return nil, err
	}
	return &List{activation: a, key: key, header: h, version: version, era: eraOf(key, h.first), sweptTo: string(eraOf(key, 0))}, nil
}

// readHeader returns that of an empty list, and [store.Absent], if none is stored.
func readHeader(ctx context.Context, j *persist.Journal, key string) (header, store.Version, error) {
	records, err := j.Scan(ctx, store.Prefix(key, 1))
	if err != nil || len(records) == 0 {
		return header{first: 1, next: 1}, store.Absent, err
	}
	if records[0].Key != key {
		return header{}, store.Absent, fmt.Errorf("%w: the collection has records but no header", errDamaged)
	}
	h, err := decodeHeader(records[0].Value)
	return h, records[0].Version, err
}

// Len returns the number of entries.
func (l *List) Len(holds string) (int64, error) { return int64(l.header.count), l.header.check(holds) }

// read runs fn without the turn. It runs it again if the list was cleared
// meanwhile, since fn may then have seen it half swept.
func (l *List) read(ctx context.Context, holds string, fn func(context.Context, header, era) error) error {
	for {
		h, e := l.header, l.era
		if err := h.check(holds); err != nil {
			return err
		}
		if err := scheduler.Await(ctx, func(ctx context.Context) error { return fn(ctx, h, e) }); err != nil {
			return err
		}
		if e == l.era {
			return l.header.check(holds) // the first add may have come meanwhile
		}
	}
}

// Contains reports whether key is in the list.
func (l *List) Contains(ctx context.Context, holds, key string) (found bool, err error) {
	if l.filter != nil && !l.filter.mayHold(key) {
		return false, l.header.check(holds)
	}
	err = l.read(ctx, holds, func(ctx context.Context, _ header, e era) error {
		records, err := l.activation.Journal().Get(ctx, e.member(key))
		if err != nil {
			return err
		}
		if found = records[0].Version != store.Absent; found {
			_, err = unseal(records[0].Value, idBytes)
		}
		return err
	})
	return found, err
}

// A Span selects the first Limit entries with From <= id < Before. A Before of 0
// sets no upper bound.
type Span struct {
	From, Before uint64
	Reverse      bool
	Limit        int
}

// Page returns the entries of a span, or fewer if they are large.
func (l *List) Page(ctx context.Context, holds string, span Span) (page Page, err error) {
	err = l.read(ctx, holds, func(ctx context.Context, h header, e era) (err error) {
		page, err = e.page(ctx, l.activation.Journal(), h, span)
		return err
	})
	return page, err
}

func (e era) page(ctx context.Context, j *persist.Journal, h header, span Span) (Page, error) {
	page := Page{Entries: make([]Entry, 0, min(uint64(span.Limit), h.count))}
	size := 0
	// One entry past the limit tells whether there is more.
	err := e.walk(ctx, j, span, span.Limit+1, func(id uint64, value []byte) bool {
		if page.More = len(page.Entries) == span.Limit || size >= pageBytes; !page.More {
			page.Entries = append(page.Entries, Entry{id, string(value)})
			size += len(value)
		}
		return !page.More
	})
	return page, err
}

// walk visits the entries between the bounds of span, at most step at a time, until
// visit returns false.
func (e era) walk(ctx context.Context, j *persist.Journal, span Span, step int, visit func(id uint64, value []byte) bool) error {
	r := store.Range{From: e.entry(span.From), Before: e.entry(cmp.Or(span.Before, math.MaxUint64)), Reverse: span.Reverse, Limit: step, Bytes: scanBytes}
	for more := true; more && r.From < r.Before; {
		records, err := j.Scan(ctx, r)
		if err != nil {
			return err
		}
		for _, record := range records {
			id := idOf(record.Key)
			value, err := unseal(record.Value, 0)
			if err != nil {
				return fmt.Errorf("item %d: %w", id, err)
			}
			if !visit(id, value) {
				return nil
			}
		}
		r, more = r.Rest(records)
	}
	return nil
}

// commit stores h and the operations of batch, whose first it fills in.
func (l *List) commit(h header, batch store.Batch) error {
	version := store.NewVersion()
	batch[0] = store.Op{Kind: store.Put, Key: l.key, If: l.version, Value: h.encode(), Version: version}
	if err := l.activation.Apply("collection", batch); err != nil {
		return err
	}
	if h.first != l.header.first {
		l.era, l.filter = eraOf(l.key, h.first), nil
	}
	l.header, l.version = h, version
	return nil
}

// sweepRecords keeps a step of the sweep from holding up changes for long.
const sweepRecords = 500

// Sweeping reports whether a clearing has left records for [List.Sweep].
func (l *List) Sweeping() bool { return l.header.sweeping }

// Sweep deletes some of the records that clearing left behind.
func (l *List) Sweep(ctx context.Context) error {
	h := l.header
	left := store.Range{From: l.sweptTo, Before: string(l.era), Limit: sweepRecords}
	records, err := l.activation.Journal().Scan(ctx, left)
	if err != nil {
		return err
	}
	batch := make(store.Batch, 1, 1+len(records))
	for _, r := range records {
		batch = append(batch, store.Op{Kind: store.Delete, Key: r.Key, If: store.Any})
	}
	if _, h.sweeping = left.Rest(records); !h.sweeping && h.count == 0 {
		h.largest = 0
	}
	if err := l.commit(h, batch); err != nil {
		return err
	}
	if len(records) > 0 {
		l.sweptTo = records[len(records)-1].Key
	}
	return nil
}
