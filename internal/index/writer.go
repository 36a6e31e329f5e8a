package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// attemptsMax lets a write outlast the filling of every index of its type.
	attemptsMax = 2 * indexesMax
	// storePatience bounds a read that no caller's context does.
	storePatience = 30 * time.Second
)

// A Writer writes one state of one activation, with its entries.
//
// A write takes one batch and no read. Only when the batch is turned down does the
// writer look for the reason: a unique value may be taken, or a filler may have
// added entries to the record. The latter leaves the payload as it was, so the
// writer takes note of them and tries again.
type Writer struct {
	// indexes are those of the grain's type, on any of its states.
	indexes []*Hosted
	site    ident.Site
	state   string
	shape   uint8
	version store.Version
	listing
}

// NewWriter returns the writer of a state that was loaded from record, or nil if
// the state has nothing to do with indexes. It writes in the record's shape.
func NewWriter(indexes []*Hosted, site ident.Site, state string, record persist.Record) (*Writer, error) {
	if len(record.Entries) == 0 && !slices.ContainsFunc(indexes, func(x *Hosted) bool { return x.State == state }) {
		return nil, nil
	}
	l, err := listingOf(record)
	return &Writer{indexes, site, state, record.Shape, record.Version, l}, err
}

// A refusalError is an index's objection to a value.
type refusalError struct{ error }

func (r refusalError) Unwrap() error { return r.error }

// Refused reports whether a write failed because an index objected to the value.
// Then the store holds the same state as before, and the writer is fit for use.
func Refused(err error) bool {
	_, refused := errors.AsType[refusalError](err)
	return refused
}

func (w *Writer) refuse(id ident.GrainID, cause error) error {
	return fault.NotRun("granary: state %s of %v: %w", w.state, id, refusalError{cause})
}

// Write is [persist.Journal.Write] for a state, given by pointer and encoded.
func (w *Writer) Write(j *persist.Journal, id ident.GrainID, state any, payload []byte) (store.Version, error) {
	entries, err := w.entriesOf(state)
	if err != nil {
		return store.Absent, w.refuse(id, err)
	}
	next := listing{store.NewVersion(), entries}
	return next.written, w.replace(j, id, next, payload)
}

// Clear is [persist.Journal.Clear].
func (w *Writer) Clear(j *persist.Journal, id ident.GrainID) error {
	return w.replace(j, id, listing{}, nil)
}

func (w *Writer) entriesOf(state any) (entries []string, err error) {
	for _, x := range w.indexes {
		if x.State != w.state {
			continue
		}
		if entries, err = x.entries(entries, state); err != nil {
			return nil, err
		}
	}
	return tidy(entries)
}

func (w *Writer) replace(j *persist.Journal, id ident.GrainID, next listing, payload []byte) error {
	record := persist.Record{Version: next.written, Value: payload, Entries: next.encode(), Shape: w.shape}
	for attempt := 1; ; attempt++ {
		c := changeOf(j.Prefix(keyspace.Indexes), id.Key, w.entries, next.entries, next.written)
		err := j.Replace(id, w.state, w.version, record, c.ops)
		if err == nil {
			w.version, w.listing = next.written, next
			return nil
		}
		if !errors.Is(err, fault.ErrConflict) || attempt == attemptsMax {
			return err
		}
		if err = w.explain(j, id, c.claims, err); err != nil {
			return err
		}
	}
}

// explain returns the error that a conflict amounts to, or nil if the write is
// worth another attempt.
func (w *Writer) explain(j *persist.Journal, id ident.GrainID, claims []row, conflict error) error {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	records, err := j.Load(ctx, id, w.state)
	if err != nil {
		return fmt.Errorf("%w; reading it again failed: %s", conflict, err.Error())
	}
	stored, err := listingOf(records[0])
	switch {
	case err != nil || stored.written != w.written:
		return conflict
	case records[0].Version != w.version:
		w.version, w.listing = records[0].Version, stored
		return nil
	}
	held, err := j.Get(ctx, keysOf(claims)...)
	if err != nil {
		return fmt.Errorf("%w; reading its unique values failed: %s", conflict, err.Error())
	}
	for i, claim := range held {
		// A filler may have just claimed it for this very grain.
		if holder := holderOf(claim); claim.Version != store.Absent && holder != id.Key {
			return w.refuse(id, w.objection(ctx, j, takenValue{claims[i].claims, holder}))
		}
	}
	return nil
}

// objection says why a value cannot be had. Only a filler may take it from a false
// holder, whose host may still go by the old shape or function.
func (w *Writer) objection(ctx context.Context, j *persist.Journal, taken takenValue) error {
	x := ownerOf(w.indexes, taken.entry)
	switch r, err := x.falseHolder(ctx, j, w.site, taken); {
	case err != nil:
		return fmt.Errorf("%v: reading the holder of a value: %w", x, err)
	case r != nil:
		return fmt.Errorf("%w: in the unique %v, %s is still held by %v, from before its state or function changed; it is free once the index has been filled again",
			ErrIncomplete, x, x.Kind.format(taken.entry[nodeBytes:]), r.Grain)
	}
	return x.duplicate(taken.entry, taken.holder)
}
