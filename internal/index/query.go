package index

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// completePatience is how long a query waits for its index to be filled.
	completePatience = 3 * time.Second
	pollEvery        = 50 * time.Millisecond
)

// A Source is what a query reads from.
type Source struct {
	Journal *persist.Journal
	Members *membership.Node
}

// A Page holds grains' keys, and the cursor of the next page if there is one.
type Page struct {
	Keys []string
	Next string
	// found holds, in a page of a query, the position of each key.
	found []position
}

// A Span selects values by their codes. An empty bound is open.
type Span struct {
	From, Before string
	// Only selects From alone.
	Only bool
}

// Find returns a page of the grains that have a value in the span, by value and
// then by key.
//
// It counts a scan only if the index was complete, under one token, both before
// and after. The first is usually known from an earlier query.
func (x *Index) Find(ctx context.Context, source Source, span Span, text string, limit int) (Page, error) {
	scope := fmt.Sprintf("%s %t %d %s%s", x.root, span.Only, len(span.From), span.From, span.Before)
	start, err := startOf(span, scope, text, limit)
	if err != nil {
		return Page{}, err
	}
	giveUp := time.Now().Add(completePatience)
	for token := x.complete.Load(); ; {
		s := scan{journal: source.Journal, prefix: source.Journal.Prefix(keyspace.Indexes), span: span, start: start, want: limit + 1}
		if token != 0 {
			if err := s.run(ctx, x.root); err != nil {
				return Page{}, err
			}
		}
		key := statusKey(source.Journal, x.GrainType)
		records, err := source.Journal.Get(ctx, key)
		if err != nil {
			return Page{}, err
		}
		incomplete := func() error {
			status, _ := statusOf(records[0], key)
			return x.incomplete(status.indexes[x.Mark()], source.Members.View())
		}
		switch found := x.completeToken(records[0]); {
		case found != 0 && found == token:
			return s.page(scope, limit), nil
		case found != 0:
			token = found
			x.complete.Store(token)
		case !time.Now().Before(giveUp):
			return Page{}, incomplete()
		default:
			token = 0
			if !pause.For(ctx, pollEvery) {
				return Page{}, fmt.Errorf("%w: %w", ctx.Err(), incomplete())
			}
		}
	}
}

func (x *Index) incomplete(p progress, view *membership.View) error {
	switch m := x.lacking(view); {
	case m != nil:
		return fmt.Errorf("%w: silo %v hosts %s without it, or with another definition of it; give the index to the type's Host function on every silo",
			ErrIncomplete, m.ID, x.GrainType)
	case x.mixed(view):
		return fmt.Errorf("%w: the silos that host %s have different upgrades of its state %s; it is filled again once they agree", ErrIncomplete, x.GrainType, x.State)
	case p.Disputed:
		return fmt.Errorf("%w: %s", ErrIncomplete, p.Obstacle)
	case p.Obstacle != "":
		return fmt.Errorf("%w: it cannot be filled: %s", ErrIncomplete, p.Obstacle)
	case !slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.Hosts(x.GrainType, x.Mark()) }):
		return fmt.Errorf("%w: no silo hosts %s, so none fills it", ErrIncomplete, x.GrainType)
	}
	return fmt.Errorf("%w: it is still being filled", ErrIncomplete)
}

// A position is a place in an index.
type position struct{ code, grainKey string }

// A scan collects the positions of a span, from start on.
type scan struct {
	journal *persist.Journal
	prefix  string
	span    Span
	start   position
	want    int
	found   []position
}

func (s *scan) run(ctx context.Context, root string) error {
	node, way := root, ""
	if s.span.Only { // the way to one value is known without reading it
		for code := s.span.From; len(code)-len(way) > pieceBytes; way = code[:len(way)+pieceBytes] {
			node = childOf(node, code[len(way):][:pieceBytes])
		}
	}
	return s.visit(ctx, node, way)
}

// visit collects from the node that holds the codes which start with way.
func (s *scan) visit(ctx context.Context, node, way string) error {
	base := s.prefix + node
	r := s.rangeIn(base, way)
	for len(s.found) < s.want && r.From < r.Before {
		r.Limit = s.want - len(s.found)
		records, err := s.journal.Scan(ctx, r)
		if err != nil {
			return err
		}
		_, more := r.Rest(records)
		for _, record := range records {
			if record.Key < r.From || len(s.found) == s.want {
				continue
			}
			piece, grainKey, leadsOn, err := readRow(record.Key[len(base):], record.Value)
			if err != nil {
				return err
			}
			if !leadsOn {
				s.found, r.From = append(s.found, position{way + piece, grainKey}), record.Key+"\x00"
				continue
			}
			if err := s.visit(ctx, childOf(node, piece), way+piece); err != nil {
				return err
			}
			r.From = past(base + piece) // other grains' rows that lead the same way
		}
		if !more {
			break
		}
	}
	return nil
}

// rangeIn returns the keys of a node that the scan may need. A bound that does not
// start with the way there holds for the whole node.
func (s *scan) rangeIn(base, way string) store.Range {
	r := store.Prefix(base, 1)
	if rest, ok := remainder(s.start.code, way); len(rest) > pieceBytes {
		r.From = base + rest[:pieceBytes]
	} else if ok {
		r.From = base + rest + s.start.grainKey
	}
	if s.span.Only {
		r.Before = past(base + s.span.From[len(way):])
	} else if rest, ok := remainder(s.span.Before, way); len(rest) > pieceBytes {
		r.Before = past(base + rest[:pieceBytes])
	} else if ok {
		r.Before = base + rest
	}
	return r
}

func remainder(code, way string) (rest string, ok bool) {
	if len(code) <= len(way) || code[:len(way)] != way {
		return "", false
	}
	return code[len(way):], true
}

// past returns the first key after all that start with prefix.
func past(prefix string) string { return store.Prefix(prefix, 1).Before }

func (s *scan) page(scope string, limit int) (page Page) {
	page.found = s.found
	for _, p := range s.found[:min(limit, len(s.found))] {
		page.Keys = append(page.Keys, p.grainKey)
	}
	if len(s.found) > limit {
		last := s.found[limit-1]
		if s.span.Only {
			last.code = ""
		}
		page.Next = encodePosition(scope, last)
	}
	return page
}

// List returns a page of the grains of a type that have any state stored.
func List(ctx context.Context, j *persist.Journal, grainType, text string, limit int) (page Page, err error) {
	if err := cursor.CheckLimit(limit); err != nil {
		return page, err
	}
	scope := "grains of " + grainType
	place, err := cursor.Decode(scope, text)
	if err != nil {
		return page, err
	}
	walk, from := j.Walk(grainType), string(place)
	for more := true; more; {
		var states []persist.Stored
		if states, more, err = walk.Read(ctx, from, limit+1); err != nil {
			return Page{}, err
		}
		for _, s := range states {
			switch {
			case s.Place < from: // another state of the same grain
			case len(page.Keys) == limit:
				page.Next = cursor.Encode(scope, []byte(from))
				return page, nil
			default:
				page.Keys, from = append(page.Keys, s.Grain.Key), s.NextGrain()
			}
		}
	}
	return page, nil
}
