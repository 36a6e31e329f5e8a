package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
)

// Query returns a page of the grains that an index finds, by value and then by key.
// If the index is incomplete, it fails with [granary.ErrIndexIncomplete].
func (a *API) Query(ctx context.Context, q Query, from string, limit int) (granary.Page[Match], error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) (none granary.Page[Match], err error) {
		x, err := matchIndex(ctx, source, q)
		if err != nil {
			return none, err
		}
		span, err := spanOf(x.Kind, q)
		if err != nil {
			return none, invalid("%v: %w", x, err)
		}
		found, err := x.Find(ctx, source, span, from, limit)
		if err != nil {
			return none, fmt.Errorf("%v: %w", x, err)
		}
		page := granary.Page[Match]{Next: found.Next, Limit: limit, Content: make([]Match, len(found.Keys))}
		for i, key := range found.Keys {
			page.Content[i] = Match{Key(key), showValue(x.Kind.Text(found, i))}
		}
		return page, nil
	})
}

func matchIndex(ctx context.Context, source index.Source, q Query) (*index.Index, error) {
	grainType, err := matchType(ctx, source, q.Type)
	if err != nil {
		return nil, err
	}
	indexes, err := index.OfType(ctx, source.Journal, grainType)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, x := range indexes {
		names = append(names, x.Name)
	}
	name, err := MatchName("index", q.Index, slices.Compact(names))
	if err != nil {
		return nil, fmt.Errorf("%s: %w (an index is known once every silo that hosts the type has it, with the same version and shape of state)", grainType, err)
	}
	// While a definition changes, two may share a name. At most one is complete.
	var best *index.Index
	for _, x := range indexes {
		if x.Name == name && (best == nil || x.Complete) {
			best = x.Index
		}
	}
	return best, nil
}

func spanOf(kind index.Kind, q Query) (span index.Span, err error) {
	from := q.From
	if q.Equal != nil {
		if q.From != nil || q.Before != nil {
			return span, invalid("a query has one value or a range, not both")
		}
		from, span.Only = q.Equal, true
	}
	if span.From, err = codeOf(kind, from); err == nil {
		span.Before, err = codeOf(kind, q.Before)
	}
	if err == nil && span.Before != "" && span.From > span.Before {
		err = invalid("the range starts at %s, which is after its end, %s", ident.Printable(*from), ident.Printable(*q.Before))
	}
	return span, err
}

func codeOf(kind index.Kind, text *string) (string, error) {
	if text == nil {
		return "", nil
	}
	value, err := unquote(*text)
	if err != nil {
		return "", err
	}
	return kind.Parse(value)
}

// showValue gives a value a key's text form, and cuts one that is longer than any key.
func showValue(value string) string {
	if len(value) > ident.MaxKeyBytes {
		return fmt.Sprintf("%q…", value[:ident.MaxKeyBytes])
	}
	return Key(value).String()
}
