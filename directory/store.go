package directory

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

const (
	tokenBytes   = 8
	maxSiloBytes = 512
	// maxRecordBytes is more than the longest key and value together.
	maxRecordBytes = 2 << 10
	maxBatch       = 512
)

// OnStore returns a directory that keeps its entries in the data table of s.
// Concurrent operations share round trips and commits. It needs no closing.
func OnStore(s store.Store) Lister {
	table := s.Data()
	limits := table.Limits()
	size := max(1, min(maxBatch, limits.GroupOps, limits.GroupBytes/maxRecordBytes))
	return &onStore{
		table: table,
		reads: batcher[string, store.Record]{size: size, run: func(ctx context.Context, keys []string) ([]store.Record, error) {
			return store.GetAll(ctx, table, keys...)
		}},
		swaps: batcher[store.Batch, bool]{size: size, run: func(ctx context.Context, batches []store.Batch) ([]bool, error) {
			return table.Commit(ctx, store.Group{Batches: batches})
		}},
	}
}

type onStore struct {
	table store.Table
	reads batcher[string, store.Record]
	swaps batcher[store.Batch, bool]
}

func (d *onStore) Get(ctx context.Context, cluster string, grain GrainID) (Entry, error) {
	key, err := keyOf(cluster, grain)
	if err != nil {
		return Entry{}, err
	}
	r, err := d.reads.do(ctx, key, key)
	if err != nil || r.Version == store.Absent {
		return Entry{}, err
	}
	entry, whole := entryOf(r)
	if !whole {
		return Entry{}, fmt.Errorf("directory: the stored entry of %v is damaged", grain)
	}
	return entry, nil
}

// List leaves out damaged entries, which Get reports.
func (d *onStore) List(ctx context.Context, cluster, cursor string) (entries map[GrainID]Entry, next string, err error) {
	prefix, err := prefixOf(cluster)
	if err != nil {
		return nil, "", err
	}
	r := store.Prefix(prefix, maxBatch)
	r.From += cursor
	records, err := d.table.Scan(ctx, r)
	if err != nil {
		return nil, "", err
	}
	entries = make(map[GrainID]Entry, len(records))
	for _, record := range records {
		grain, named := grainOf(record.Key[len(prefix):])
		if entry, whole := entryOf(record); named && whole {
			entries[grain] = entry
		}
	}
	if rest, more := r.Rest(records); more {
		next = rest.From[len(prefix):]
	}
	return entries, next, nil
}

func (d *onStore) Swap(ctx context.Context, cluster string, grain GrainID, old, next Entry) (bool, error) {
	key, err := keyOf(cluster, grain)
	if err != nil {
		return false, err
	}
	if len(next.Silo) > maxSiloBytes {
		return false, fmt.Errorf("directory: the silo's ID has %d bytes; the limit is %d", len(next.Silo), maxSiloBytes)
	}
	op := store.Op{Kind: store.Delete, Key: key, If: store.Absent}
	if old != (Entry{}) {
		op.If = versionOf(valueOf(old))
	}
	if next != (Entry{}) {
		op.Kind, op.Value = store.Put, valueOf(next)
		op.Version = versionOf(op.Value)
	}
	return d.swaps.do(ctx, key, store.Batch{op})
}

func prefixOf(cluster string) (string, error) {
	if err := ident.CheckName(cluster); err != nil {
		return "", fmt.Errorf("directory: the cluster's name: %w", err)
	}
	return keyspace.Directory.Prefix(cluster), nil
}

// keyOf refuses what a table might, since that would fail a whole batch.
func keyOf(cluster string, grain GrainID) (string, error) {
	prefix, err := prefixOf(cluster)
	if err != nil {
		return "", err
	}
	if len(grain.Type) > ident.MaxNameBytes || len(grain.Key) > ident.MaxKeyTextBytes {
		return "", fmt.Errorf("directory: the grain's type and key have %d and %d bytes; the limits are %d and %d",
			len(grain.Type), len(grain.Key), ident.MaxNameBytes, ident.MaxKeyTextBytes)
	}
	return prefix + string([]byte{byte(len(grain.Type))}) + grain.Type + grain.Key, nil
}

// grainOf reads what follows the prefix of a key.
func grainOf(rest string) (grain GrainID, whole bool) {
	if rest == "" || int(rest[0]) >= len(rest) {
		return GrainID{}, false
	}
	end := 1 + int(rest[0])
	return GrainID{Type: rest[1:end], Key: rest[end:]}, true
}

func entryOf(r store.Record) (e Entry, whole bool) {
	if len(r.Value) < tokenBytes || r.Version != versionOf(r.Value) {
		return Entry{}, false
	}
	return Entry{Silo: string(r.Value[tokenBytes:]), Token: binary.BigEndian.Uint64(r.Value)}, true
}

func valueOf(e Entry) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, tokenBytes+len(e.Silo)), e.Token), e.Silo...)
}

// versionOf derives a record's version from its value, so that a swap needs no
// read. Two values collide as rarely as two random versions do.
func versionOf(value []byte) store.Version {
	return store.Version(xxhash.Sum64(value)%math.MaxInt64 + 1)
}
