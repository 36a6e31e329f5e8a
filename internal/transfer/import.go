package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// The values of the mark, which is the one record of [keyspace.Importing].
const (
	// claimed means that the import has written nothing. Any data is somebody's own.
	claimed = "claimed"
	// writing means that all the cluster's data is the import's.
	writing = "writing"
)

// ErrNoImport means that there is no unfinished import to abandon.
var ErrNoImport = errors.New("the cluster has no unfinished import")

// An importer owns a cluster for as long as the mark has the version that it wrote.
//
//   - A silo joins the view and then looks for the mark. An importer sets the mark and
//     then evicts the members, on the condition that none has joined or woken since it
//     saw them all dead. So no silo serves between the mark and the import's end.
//   - The mark's version guards every commit. A second importer replaces it, so nothing
//     more lands from the first, be that dead, slow or still running.
type importer struct {
	Cluster
	mark store.Record
}

// Import stores an export in a cluster that has no data, or only that of an
// unfinished import. If it fails after it has begun to write, no silo starts until
// another has succeeded, or [Cluster.Abandon] has.
func (c Cluster) Import(ctx context.Context, file *Reader) (done Totals, _ error) {
	m, err := c.takeOver(ctx)
	if err != nil {
		return done, err
	}
	err = m.clear(ctx)
	for err == nil {
		var records []store.Record
		if records, err = file.next(); err == nil {
			err = m.change(ctx, store.Put, records)
			done.add(records)
			c.report("importing", done)
		}
	}
	if err == io.EOF { //nolint:errorlint // only the file's own end counts, not one inside a store's error
		err = m.release(ctx)
	}
	if err != nil && !errors.Is(err, ErrOvertaken) {
		return done, &UnfinishedError{err}
	}
	return done, err
}

// An UnfinishedError ended an import that may have left part of its data.
type UnfinishedError struct{ Cause error }

func (e *UnfinishedError) Error() string { return e.Cause.Error() }
func (e *UnfinishedError) Unwrap() error { return e.Cause }

// Abandon deletes what an unfinished import has written, and lets silos start.
func (c Cluster) Abandon(ctx context.Context) error {
	mark, err := c.readMark(ctx)
	if err != nil {
		return err
	}
	if mark.Version == store.Absent {
		return ErrNoImport
	}
	m := &importer{c, mark}
	if string(mark.Value) == writing {
		if err := m.setMark(ctx, writing); err != nil {
			return err
		}
		if err := m.clear(ctx); err != nil {
			return err
		}
	}
	return m.release(ctx)
}

// CheckWhole fails with [keyspace.ErrImporting] if an import is unfinished.
func (c Cluster) CheckWhole(ctx context.Context) error {
	mark, err := c.readMark(ctx)
	if err == nil && mark.Version != store.Absent {
		return keyspace.ErrImporting
	}
	return err
}

func (c Cluster) readMark(ctx context.Context) (store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	key := keyspace.Importing.Prefix(c.Name)
	records, err := c.Store.Data().Get(ctx, key)
	if err != nil {
		return store.Record{}, fmt.Errorf("reading the store: %w", err)
	}
	records[0].Key = key
	return records[0], nil
}

// takeOver returns an importer whose mark says [writing].
func (c Cluster) takeOver(ctx context.Context) (*importer, error) {
	mark, err := c.readMark(ctx)
	if err != nil {
		return nil, err
	}
	m := &importer{c, mark}
	if string(mark.Value) == writing { // no silo has served since
		return m, m.setMark(ctx, writing)
	}
	if err := m.claim(ctx); err != nil {
		if m.mark.Version != store.Absent && !errors.Is(err, ErrOvertaken) {
			if stays := m.release(context.WithoutCancel(ctx)); stays != nil {
				err = &UnfinishedError{errors.Join(err, stays)}
			}
		}
		return nil, err
	}
	if err := m.setMark(ctx, writing); err != nil {
		return nil, &UnfinishedError{err}
	}
	return m, nil
}

// claim makes sure that the cluster is empty and stays stopped. It looks before it
// marks too, so that a mistaken import does not keep a silo from starting.
func (m *importer) claim(ctx context.Context) error {
	if err := m.checkEmpty(ctx); err != nil {
		return err
	}
	stopped, err := m.confirmStopped(ctx)
	if err != nil {
		return err
	}
	if err := m.setMark(ctx, claimed); err != nil {
		return err
	}
	err = stopped.Evict(ctx, func(ctx context.Context, id ident.SiloID) error {
		ctx, cancel := context.WithTimeout(ctx, m.Timeout)
		defer cancel()
		return persist.Fence(ctx, m.Store.Data(), m.Name, id)
	})
	if err != nil {
		return err
	}
	return m.checkEmpty(ctx)
}

// checkEmpty does not count the statuses of indexes, which any silo leaves that has
// merely started.
func (m *importer) checkEmpty(ctx context.Context) error {
	areas, err := m.areas(ctx)
	if slices.ContainsFunc(areas, func(a keyspace.Area) bool { return a != keyspace.IndexStatus }) {
		return ErrNotEmpty
	}
	return err
}

// clear deletes the cluster's data. The statuses of indexes go first, as they come
// last in a file, so that none calls an index complete that lacks entries.
func (m *importer) clear(ctx context.Context) error {
	areas, err := m.areas(ctx)
	if err != nil {
		return err
	}
	slices.Reverse(areas)
	var done Totals
	for records, err := range m.walk(ctx, areas) {
		if err == nil {
			err = m.change(ctx, store.Delete, records)
		}
		if err != nil {
			return err
		}
		done.add(records)
		m.report("clearing an earlier attempt", done)
	}
	return nil
}

// change puts or deletes records, which are no more than one frame holds.
func (m *importer) change(ctx context.Context, kind store.Kind, records []store.Record) error {
	for records := range slices.Chunk(records, m.Store.Data().Limits().GroupOps-1) {
		batch := make(store.Batch, len(records))
		for i, r := range records {
			batch[i] = store.Op{Kind: kind, Key: m.prefix() + r.Key, If: store.Any}
			if kind == store.Put {
				batch[i].Value, batch[i].Version = r.Value, r.Version
			}
		}
		if err := m.commit(ctx, batch, store.Op{Kind: store.Check, Key: m.mark.Key, If: m.mark.Version}); err != nil {
			return err
		}
	}
	return nil
}

// setMark remembers the new mark even after an error, since it may have landed.
func (m *importer) setMark(ctx context.Context, value string) error {
	put := store.Op{Kind: store.Put, Key: m.mark.Key, If: m.mark.Version, Value: []byte(value), Version: store.NewVersion()}
	m.mark.Version = put.Version
	return m.commit(ctx, store.Batch{put})
}

func (m *importer) release(ctx context.Context) error {
	return m.commit(ctx, store.Batch{{Kind: store.Delete, Key: m.mark.Key, If: m.mark.Version}})
}

// commit commits a batch whose only conditions are on the mark.
func (m *importer) commit(ctx context.Context, batch store.Batch, guards ...store.Op) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	switch applied, err := m.Store.Data().Commit(ctx, store.Group{Guards: guards, Batches: []store.Batch{batch}}); {
	case errors.Is(err, store.ErrGuard), err == nil && !applied[0]:
		return ErrOvertaken
	case err != nil:
		return fmt.Errorf("writing to the store: %w", err)
	}
	return nil
}
