package ops

import (
	"context"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/reminder"
)

// Reminders returns a page of reminders, those of one type and of one grain together.
func (a *API) Reminders(ctx context.Context, scope ReminderScope, from string, limit int) (granary.Page[Reminder], error) {
	return readStore(ctx, a, func(ctx context.Context, source index.Source) (none granary.Page[Reminder], err error) {
		var selected reminder.Scope
		if scope.Type != "" || scope.Key != nil {
			grainType, err := matchType(ctx, source, scope.Type)
			if err != nil {
				return none, err
			}
			if selected = reminder.OfType(grainType); scope.Key != nil {
				selected = reminder.OfGrain(granary.GrainID{Type: grainType, Key: string(*scope.Key)})
			}
		}
		infos, next, err := reminder.List(ctx, a.cluster.Store.Data(), a.cluster.Name, selected, from, limit)
		if err != nil {
			return none, err
		}
		page := granary.Page[Reminder]{Next: next, Limit: limit, Content: make([]Reminder, len(infos))}
		for i, r := range infos {
			page.Content[i] = Reminder{
				Type: r.Grain.Type, Key: Key(r.Grain.Key), Name: Key(r.Name), Schedule: r.Schedule.String(),
				Due: r.Due.UTC(), Failures: r.Failures, RetryAt: r.RetryAt.UTC(), LastError: r.LastError,
			}
		}
		return page, nil
	})
}

// CancelReminder removes a reminder, or fails with [ErrNotFound]. A tick that is
// under way may still run, but cannot bring the reminder back.
func (a *API) CancelReminder(ctx context.Context, id granary.GrainID, name string) (err error) {
	if name == "" || len(name) > ident.MaxNameBytes {
		return invalid("a reminder's name has from 1 to %d bytes, not %d", ident.MaxNameBytes, len(name))
	}
	if id.Type, err = a.MatchType(ctx, id.Type); err != nil {
		return err
	}
	found, err := reminder.Delete(ctx, a.cluster.Store.Data(), a.cluster.Name, id, name)
	if err != nil { // a commit whose reply was lost may have landed
		return fault.Unknown("%w", err)
	}
	if !found {
		return notFound("%v has no reminder %s", id, ident.Printable(name))
	}
	return nil
}
