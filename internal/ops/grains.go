package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/inspect"
)

// defaultGrainLimit is the size of a page whose query names none.
const defaultGrainLimit = 50

// Grains lists active grains. One that stays where it is throughout is on exactly one page.
func (a *API) Grains(ctx context.Context, q GrainQuery) (page GrainPage, err error) {
	q.Limit = cmp.Or(q.Limit, defaultGrainLimit)
	if err := cursor.CheckLimit(q.Limit); err != nil {
		return page, invalid("%w", err)
	}
	view, _, err := a.view(ctx)
	if err == nil && q.Type != "" {
		q.Type, err = a.matchHosted(ctx, view, q.Type)
	}
	if err != nil {
		return page, err
	}
	silos, scope := hosts(view, q.Type), a.cluster.Name+" active "+q.Type
	if q.Silo != "" {
		only, err := matchSilo(view, q.Silo)
		if err != nil {
			return page, err
		}
		silos, scope = []granary.SiloID{only}, scope+" "+only.String()
	}
	from, err := decodePlace(scope, q.Cursor)
	if err != nil {
		return page, err
	}
	answers, unanswered, err := askAll(ctx, a, silos, inspect.AskGrains, func(silo granary.SiloID) inspect.PageQuery {
		query := inspect.PageQuery{Type: q.Type, From: from.grain, Limit: q.Limit + 1}
		if silo.String() < from.silo { // its part of a stateless worker was on the last page
			query.From.Key += "\x00"
		}
		return query
	}, walkTimeout)
	if err != nil {
		return page, err
	}
	page.Limit, page.Content, page.Unanswered = q.Limit, []ActiveGrain{}, unanswered
	for _, s := range answers {
		for _, g := range s.answer {
			page.Content = append(page.Content, activeGrain(s.silo, &g))
		}
	}
	slices.SortFunc(page.Content, func(a, b ActiveGrain) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Key, b.Key), a.Silo.Compare(b.Silo))
	})
	if len(page.Content) > q.Limit {
		next := page.Content[q.Limit]
		page.Next = cursor.Encode(scope, []byte(next.Silo.String()+"\x00"+next.Type+"\x00"+string(next.Key)))
		page.Content = page.Content[:q.Limit]
	}
	return page, nil
}

// A listPlace is the first row of a page.
type listPlace struct {
	silo  string
	grain granary.GrainID
}

func decodePlace(scope, text string) (p listPlace, _ error) {
	position, err := cursor.Decode(scope, text)
	if err != nil {
		return p, invalid("%w", err)
	}
	var rest string
	p.silo, rest, _ = strings.Cut(string(position), "\x00")
	p.grain.Type, p.grain.Key, _ = strings.Cut(rest, "\x00")
	return p, nil
}

func activeGrain(silo granary.SiloID, g *inspect.Grain) ActiveGrain {
	return ActiveGrain{
		Type: g.ID.Type, Key: Key(g.ID.Key), Silo: silo, Phase: g.Phase,
		Activations: g.Activations, Queue: g.Queue, Open: g.Open, Idle: seconds(g.Idle),
	}
}

// Locate finds a grain without activating it. It asks the silos that host the type
// and not the directory, so it tells the truth even where that is wrong.
func (a *API) Locate(ctx context.Context, id granary.GrainID, stacks bool) (Location, error) {
	if len(id.Key) > ident.MaxKeyTextBytes {
		return Location{}, invalid("the key has %d bytes; the limit is %d", len(id.Key), ident.MaxKeyTextBytes)
	}
	view, _, err := a.view(ctx)
	if err == nil {
		id.Type, err = a.matchHosted(ctx, view, id.Type)
	}
	if err != nil {
		return Location{}, err
	}
	answers, unanswered, err := askAll(ctx, a, hosts(view, id.Type), inspect.AskGrain, same(inspect.GrainQuery{ID: id, Stacks: stacks}), promptly)
	if err != nil {
		return Location{}, err
	}
	at := Location{Type: id.Type, Key: Key(id.Key), Hosts: []GrainHost{}, Unanswered: unanswered}
	for _, s := range answers {
		if s.answer == nil {
			continue
		}
		host := GrainHost{activeGrain(s.silo, s.answer), []OpenRequest{}}
		for _, r := range s.answer.Requests {
			host.Requests = append(host.Requests, openRequest(r))
		}
		at.Active, at.Hosts = true, append(at.Hosts, host)
	}
	return at, nil
}

// ID returns the grain, with its type spelled as the cluster does.
func (l Location) ID() granary.GrainID { return granary.GrainID{Type: l.Type, Key: string(l.Key)} }
