package index

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// Removal returns the operations that must share a batch with the removals of all
// of a grain's states.
//
// If a record is too damaged to list its entries, it searches the whole of the given
// indexes, and of those in the type's status.
func Removal(ctx context.Context, j *persist.Journal, id ident.GrainID, states []persist.Removal, indexes []*Hosted) (ops []store.Op, err error) {
	var entries []string
	damaged := false
	for _, s := range states {
		listed, err := listingOf(persist.Record{Entries: s.Entries})
		entries, damaged = append(entries, listed.entries...), damaged || s.Unreadable || err != nil
	}
	keys := keysOf(rowsOf(nil, j.Prefix(keyspace.Indexes), id.Key, entries))
	if damaged {
		nodes, err := rootsOf(ctx, j, id.Type, indexes)
		if err == nil {
			keys, err = searchRows(ctx, j, keys, nodes, id.Key)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		ops = append(ops, store.Op{Kind: store.Delete, Key: key, If: store.Any})
	}
	return ops, nil
}

func rootsOf(ctx context.Context, j *persist.Journal, grainType string, indexes []*Hosted) (roots []string, _ error) {
	s, err := readStatus(ctx, j, grainType)
	if err != nil {
		return nil, err
	}
	for mark := range s.indexes {
		if root, err := hex.DecodeString(strings.TrimPrefix(mark, "#")); err == nil && len(root) == nodeBytes {
			roots = append(roots, string(root))
		}
	}
	for _, x := range indexes {
		if !slices.Contains(roots, x.root) {
			roots = append(roots, x.root)
		}
	}
	return roots, nil
}

// searchRows appends the keys of a grain's rows in the nodes, and below them.
func searchRows(ctx context.Context, j *persist.Journal, keys, nodes []string, grainKey string) ([]string, error) {
	const pageRows = 1000
	for i := 0; i < len(nodes); i++ {
		base := j.Prefix(keyspace.Indexes) + nodes[i]
		for r, more := store.Prefix(base, pageRows), true; more; {
			records, err := j.Scan(ctx, r)
			if err != nil {
				return nil, err
			}
			for _, record := range records {
				piece, holder, leadsOn, err := readRow(record.Key[len(base):], record.Value)
				if err != nil || holder != grainKey {
					continue
				}
				if keys = append(keys, record.Key); leadsOn {
					nodes = append(nodes, childOf(nodes[i], piece))
				}
			}
			r, more = r.Rest(records)
		}
	}
	return keys, nil
}
