package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// Clusters names the clusters that have any record in a store, sorted.
func Clusters(ctx context.Context, s store.Store) ([]string, error) {
	var names []string
	for _, table := range []store.Table{s.Control(), s.Data()} {
		for r := (store.Range{Limit: 1}); ; {
			first, err := table.Scan(ctx, r)
			if err != nil {
				return nil, fmt.Errorf("listing the store's clusters: %w", err)
			}
			if len(first) == 0 {
				break
			}
			name, _, found := strings.Cut(first[0].Key, "\x00")
			if r.From = name + "\x00"; found {
				names, r.From = append(names, name), name+"\x01"
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// CheckCluster fails with [ErrNotFound], and says which clusters there are, unless
// the store has one of exactly that name.
func CheckCluster(ctx context.Context, s store.Store, name string) error {
	if first, err := s.Control().Scan(ctx, store.Prefix(name+"\x00", 1)); err == nil && len(first) > 0 {
		return nil
	}
	switch names, err := Clusters(ctx, s); {
	case err != nil || slices.Contains(names, name):
		return err
	case len(names) == 0:
		return notFound("the store has no cluster %s, nor any other: no silo has used it yet", ident.Printable(name))
	default:
		return notFound("the store has no cluster %s; its clusters are: %s", ident.Printable(name), listNames(names))
	}
}
