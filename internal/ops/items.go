package ops

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/ordered"
)

// Items returns a page of the named collection or directory, latest first. A page
// of large items ends before its limit.
func (a *API) Items(ctx context.Context, name Key, from string, limit int) (granary.Page[Item], error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) (none granary.Page[Item], err error) {
		if err := cursor.CheckLimit(limit); err != nil {
			return none, err
		}
		if len(name) > ordered.MaxNameBytes {
			return none, invalid("the name has %d bytes; the limit is %d", len(name), ordered.MaxNameBytes)
		}
		scope := source.Journal.Prefix(keyspace.Collections) + string(name)
		position, err := cursor.Decode(scope, from)
		if err != nil {
			return none, err
		}
		before, _ := binary.Uvarint(position) // 0, which sets no bound, for the first page
		stored, err := ordered.ReadStored(ctx, source.Journal, string(name), ordered.Span{Before: before, Reverse: true, Limit: limit})
		if err != nil {
			return none, fmt.Errorf("collection %v: %w", name, err)
		}
		if !stored.Exists {
			return none, notFound("there is no collection or directory %v (names are exact: letter case and spaces count)", name)
		}
		page := granary.Page[Item]{Limit: limit, Content: make([]Item, len(stored.Entries))}
		for i, e := range stored.Entries {
			if page.Content[i], err = showItem(e, stored.Items); err != nil {
				return none, fmt.Errorf("collection %v: item %d: %w", name, e.ID, err)
			}
			before = e.ID
		}
		if stored.More {
			page.Next = cursor.Encode(scope, binary.AppendUvarint(nil, before))
		}
		return page, nil
	})
}

func showItem(e ordered.Entry, encoded bool) (Item, error) {
	if !encoded {
		return Item{ID: e.ID, Key: new(Key(e.Value))}, nil
	}
	value, err := codec.JSON([]byte(e.Encoding()))
	return Item{ID: e.ID, Value: value}, err
}
