package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

func (a *app) remindersCommand() *cobra.Command {
	return group("reminders", "List and cancel reminders", a.remindersListCommand(), a.remindersCancelCommand())
}

func (a *app) remindersListCommand() *cobra.Command {
	var p paging
	cmd := &cobra.Command{
		Use: "list [TYPE [KEY]]", Short: "List all reminders, or those of a type or a grain",
		Args: takes(0, 2), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			var scope ops.ReminderScope
			if len(args) > 0 {
				scope.Type = args[0]
			}
			if len(args) > 1 {
				key, err := ops.ParseKey(args[1])
				if err != nil {
					return err
				}
				scope.Key = &key
			}
			return listing[ops.Reminder]{
				read: func(ctx context.Context, from string, limit int) (granary.Page[ops.Reminder], error) {
					return s.api.Reminders(ctx, scope, from, limit)
				},
				header: []any{"TYPE", "KEY", "NAME", "SCHEDULE", "DUE", "FAILURES", "LAST ERROR"},
				row: func(t *table, r ops.Reminder) {
					t.row(r.Type, r.Key, r.Name, r.Schedule, r.Due, r.Failures, cut(r.LastError, valueWidth))
				},
				none: "No such reminder is set.",
			}.print(ctx, a, p)
		}),
	}
	p.addFlags(cmd)
	return cmd
}

func (a *app) remindersCancelCommand() *cobra.Command {
	return a.confirmable(&cobra.Command{
		Use: "cancel TYPE KEY NAME", Short: "Cancel a reminder",
		Args: takes(3, 3), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			name, err := ops.ParseKey(args[2])
			if err != nil {
				return err
			}
			id, err := a.grainOf(ctx, s.api, args[0], args[1])
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, "cancel the reminder %v of %v", name, id); err != nil {
				return err
			}
			ctx, cancel := a.bounded(ctx)
			defer cancel()
			if err := s.api.CancelReminder(ctx, id, string(name)); err != nil {
				return err
			}
			return a.print(struct {
				Cancelled bool `json:"cancelled"`
			}{true}, func(t *table) { t.linef("Cancelled the reminder %v of %v.", name, id) })
		}),
	})
}
