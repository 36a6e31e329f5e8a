package ordered

import (
	"context"
	"slices"
	"strings"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// Stored is a page of a list, as read without its grain.
type Stored struct {
	Page
	// Exists is false if nothing was ever added.
	Exists bool
	// Items is set if the values start with a fingerprint, and so are not keys.
	Items bool
}

// ReadStored reads a span of the named list, whatever type it holds.
func ReadStored(ctx context.Context, j *persist.Journal, name string, span Span) (Stored, error) {
	key := headerKey(j.Prefix(keyspace.Collections), name)
	h, version, err := readHeader(ctx, j, key)
	for err == nil && version != store.Absent {
		s := Stored{Exists: true, Items: slices.ContainsFunc(h.writers, writer.wroteItems)}
		if s.Page, err = eraOf(key, h.first).page(ctx, j, h, span); err != nil {
			break
		}
		// After a clearing the page may be half swept, and after a first add, of either kind.
		before := h
		if h, version, err = readHeader(ctx, j, key); err == nil && h.first == before.first && (h.writers == nil) == (before.writers == nil) {
			return s, nil
		}
	}
	return Stored{}, err
}

func (w writer) wroteItems() bool { return strings.HasSuffix(outlineOf(w.holds).kind, itemsSuffix) }
