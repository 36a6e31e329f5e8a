package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

func (a *app) grainsCommand() *cobra.Command {
	return group("grains", "Find active grains, and deactivate, move or delete one",
		a.grainsListCommand(), a.locateCommand(), a.deactivateCommand(), a.migrateCommand(), a.deleteCommand())
}

var grainHeader = []any{"TYPE", "KEY", "SILO", "PHASE", "QUEUE", "OPEN", "IDLE"}

func grainRow(t *table, g ops.ActiveGrain) {
	idle := ""
	if g.Idle > 0 {
		idle = brief(g.Idle)
	}
	t.row(g.Type, g.Key, g.Silo, g.Phase, g.Queue, g.Open, idle)
}

func (a *app) grainsListCommand() *cobra.Command {
	var p paging
	var q ops.GrainQuery
	cmd := &cobra.Command{
		Use: "list [TYPE]", Short: "List the active grains",
		Args: takes(0, 1), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			if len(args) > 0 {
				q.Type = args[0]
			}
			var unanswered []ops.Unanswered
			err := listing[ops.ActiveGrain]{
				read: func(ctx context.Context, from string, limit int) (granary.Page[ops.ActiveGrain], error) {
					q.Cursor, q.Limit = from, limit
					page, err := s.api.Grains(ctx, q)
					for _, u := range page.Unanswered {
						if !slices.ContainsFunc(unanswered, func(known ops.Unanswered) bool { return known.Silo == u.Silo }) {
							unanswered = append(unanswered, u)
						}
					}
					return page.Page, err
				},
				header: grainHeader, row: grainRow, none: "No such grain is active.",
			}.print(ctx, a, p)
			if err != nil {
				return err
			}
			return incomplete(unanswered)
		}),
	}
	p.addFlags(cmd)
	cmd.Flags().StringVar(&q.Silo, "silo", "", "list only this `silo`, named by ID or address")
	_ = cmd.RegisterFlagCompletionFunc("silo", a.completeSilo)
	return cmd
}

// grainCommand returns a command on the grain TYPE KEY. If action returns anything
// for the grain, the user must agree to it first.
func (a *app) grainCommand(name, short string, action func(granary.GrainID) string, run func(context.Context, *ops.API, granary.GrainID) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " TYPE KEY", Short: short,
		Args: takes(2, 2), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			id, err := a.grainOf(ctx, s.api, args[0], args[1])
			if err == nil && action != nil && action(id) != "" {
				err = a.confirm(ctx, "%s", action(id))
			}
			if err != nil {
				return err
			}
			ctx, cancel := a.bounded(ctx)
			defer cancel()
			if err = run(ctx, s.api, id); errors.Is(err, ops.ErrPending) {
				return failf(exitUnknownOutcome, "%w; it leaves when they end, or at once with grains deactivate --force", err)
			}
			return err
		}),
	}
}

func (a *app) locateCommand() *cobra.Command {
	var stacks bool
	cmd := a.grainCommand("locate", "Show where a grain is and what it is doing, without activating it", nil,
		func(ctx context.Context, api *ops.API, id granary.GrainID) error {
			at, err := api.Locate(ctx, id, stacks)
			if err == nil {
				err = a.print(at, func(t *table) { showLocation(t, at, stacks) })
			}
			switch {
			case err != nil:
				return err
			case !at.Active && len(at.Unanswered) == 0:
				return failf(exitNotFound, "%v is not active", id)
			}
			return incomplete(at.Unanswered)
		})
	cmd.Flags().BoolVar(&stacks, "stacks", false, "show the open requests' stacks; this briefly pauses the silo")
	return cmd
}

func showLocation(t *table, at ops.Location, stacks bool) {
	if !at.Active {
		return
	}
	t.row(grainHeader...)
	var requests []ops.OpenRequest
	for _, host := range at.Hosts {
		grainRow(t, host.ActiveGrain)
		requests = append(requests, host.Requests...)
	}
	for _, r := range section(t, requests, len(requests), "METHOD", "AGE", "TURN") {
		turn := "given up"
		if r.Running {
			turn = "held"
		}
		t.row(r.Method, ageOf(r), turn)
	}
	if stacks {
		for _, r := range requests {
			showStack(t, r.Method, r.Stack)
		}
	}
}

func (a *app) deactivateCommand() *cobra.Command {
	var force bool
	cmd := a.grainCommand("deactivate", "End a grain's activation; its next call starts another",
		func(id granary.GrainID) string {
			if force {
				return "abandon the open requests and the unwritten memory of " + id.String()
			}
			return ""
		},
		func(ctx context.Context, api *ops.API, id granary.GrainID) error {
			done, err := api.Deactivate(ctx, id, force)
			if err != nil {
				return err
			}
			return a.print(done, func(t *table) {
				for _, silo := range done.Silos {
					t.linef("Deactivated %v on silo %v.", id, silo)
				}
				if len(done.Silos) == 0 {
					t.linef("%v was not active.", id)
				}
			})
		})
	cmd.Flags().BoolVar(&force, "force", false, "do not wait for its open requests, whose writes and calls then fail")
	return a.confirmable(cmd)
}

func (a *app) migrateCommand() *cobra.Command {
	var to string
	cmd := a.grainCommand("migrate", "Move an active grain to another silo", nil,
		func(ctx context.Context, api *ops.API, id granary.GrainID) error {
			moved, err := api.Migrate(ctx, id, to)
			if err != nil {
				return err
			}
			return a.print(moved, func(t *table) {
				if moved.From == moved.To {
					t.linef("%v is on silo %v already.", id, moved.To)
				} else {
					t.linef("Moved %v from silo %v to silo %v.", id, moved.From, moved.To)
				}
			})
		})
	cmd.Flags().StringVar(&to, "to", "", "the `silo`, named by ID or address (default any other)")
	_ = cmd.RegisterFlagCompletionFunc("to", a.completeSilo)
	return cmd
}

func (a *app) deleteCommand() *cobra.Command {
	return a.confirmable(a.grainCommand("delete", "Delete a grain's states, index entries and reminders",
		func(id granary.GrainID) string { return "delete all that is stored of " + id.String() },
		func(ctx context.Context, api *ops.API, id granary.GrainID) error {
			done, err := api.Delete(ctx, id)
			if err != nil {
				return err
			}
			err = a.print(done, func(t *table) {
				if done.Found {
					t.linef("Deleted %v.", id)
				}
			})
			if err == nil && !done.Found {
				return failf(exitNotFound, "nothing was stored of %v", id)
			}
			return err
		}))
}
