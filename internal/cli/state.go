package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

// valueWidth is how much of a value a table shows.
const valueWidth = 100

func (a *app) typesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "types", Short: "List the stored grain types, with their states and indexes",
		Long: `List the stored grain types, with their states and indexes.
States marked (sampled) are those of a type's first records; state list --all shows every one.`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withAPI(func(ctx context.Context, api *ops.API, _ []string) error {
			types, err := api.StoredTypes(ctx)
			if err != nil {
				return err
			}
			if len(types) == 0 && !a.json {
				a.notef("No grain has a state or a reminder.")
				return nil
			}
			return a.print(granary.Page[ops.StoredType]{Limit: len(types), Content: types}, func(t *table) {
				t.row("TYPE", "STATES", "REMINDERS", "INDEXES")
				for _, s := range types {
					states := strings.Join(s.States, ", ")
					if s.Sampled {
						states += " (sampled)"
					}
					t.row(s.Name, states, map[bool]string{true: "yes"}[s.HasReminders], describeIndexes(s.Indexes))
				}
			})
		}),
	}
}

func describeIndexes(indexes []ops.StoredIndex) string {
	texts := make([]string, len(indexes))
	for i, x := range indexes {
		traits := x.Kind
		if x.Multi {
			traits = "several " + traits
		}
		if x.Unique {
			traits += ", unique"
		}
		if !x.Complete {
			traits += ", incomplete"
		}
		texts[i] = fmt.Sprintf("%s (%s)", x.Name, traits)
	}
	return strings.Join(texts, ", ")
}

func (a *app) stateCommand() *cobra.Command {
	return group("state", "Read grains' stored state, as JSON", a.stateListCommand(), a.stateGetCommand())
}

func (a *app) stateListCommand() *cobra.Command {
	return a.statesCommand(&cobra.Command{
		Use: "list TYPE", Short: "List the stored states of a grain type",
		Example: "  granary state list Parcel --store sqlite:p.db --limit 5 --json",
		Args:    takes(1, 1),
	}, func(_ context.Context, api *ops.API, args []string) (listing[ops.State], error) {
		return listing[ops.State]{
			read: func(ctx context.Context, from string, limit int) (granary.Page[ops.State], error) {
				return api.States(ctx, args[0], from, limit)
			},
			header: []any{"KEY", "STATE", "BYTES", "VALUE"},
			row: func(t *table, s ops.State) {
				value := cut(string(safeJSON(s.Value)), valueWidth)
				if s.Omitted {
					value = "(large: see state get)"
				} else if s.Error != "" {
					value = "(unreadable: " + s.Error + ")"
				}
				t.row(s.Key, s.State, s.Bytes, value)
			},
			none: "No grain of that type has any state.",
		}, nil
	})
}

func (a *app) stateGetCommand() *cobra.Command {
	return a.statesCommand(&cobra.Command{
		Use: "get TYPE KEY", Short: "Show a grain's stored states in full",
		Example: "  granary state get Parcel P-1042 --json | jq '.content[0].value'",
		Args:    takes(2, 2),
	}, func(ctx context.Context, api *ops.API, args []string) (listing[ops.State], error) {
		id, err := a.grainOf(ctx, api, args[0], args[1])
		return listing[ops.State]{
			read: func(ctx context.Context, from string, limit int) (granary.Page[ops.State], error) {
				page, err := api.GrainStates(ctx, id, from, limit)
				if err == nil && from == "" && len(page.Content) == 0 {
					err = failf(exitNotFound, "%v has no stored state (keys are exact: letter case and spaces count)", id)
				}
				return page, err
			},
			row: func(t *table, s ops.State) {
				if s.Error != "" {
					t.linef("%s is unreadable: %s", s.State, s.Error)
					return
				}
				t.linef("%s (%d bytes):", s.State, s.Bytes)
				t.json(s.Value)
			},
			none: "The grain has no more states.",
		}, err
	})
}

// statesCommand completes a command that lists states of the type in its first
// argument. It shows those that are unreadable, goes on, and fails at the end.
func (a *app) statesCommand(cmd *cobra.Command, list func(context.Context, *ops.API, []string) (listing[ops.State], error)) *cobra.Command {
	var p paging
	p.addFlags(cmd)
	cmd.ValidArgsFunction = a.completeType
	cmd.RunE = a.withSession(func(ctx context.Context, s *session, args []string) error {
		if err := checkHasStates(args[0]); err != nil {
			return err
		}
		states, err := list(ctx, s.api, args)
		if err != nil {
			return err
		}
		read, damaged := states.read, 0
		states.read = func(ctx context.Context, from string, limit int) (granary.Page[ops.State], error) {
			page, err := read(ctx, from, limit)
			for _, state := range page.Content {
				if state.Error != "" {
					damaged++
				}
			}
			return page, err
		}
		if err := states.print(ctx, a, p); err != nil || damaged == 0 {
			return err
		}
		return failf(exitUnwell, "%d of the states cannot be read", damaged)
	})
	return cmd
}

// checkHasStates refuses the types of package collections. Their records are not
// states, so a listing would call a full collection empty.
func checkHasStates(grainType string) error {
	if name, err := ops.MatchName("grain type", grainType, []string{"granary:List", "granary:BloomFilter"}); err == nil {
		return usagef("%s keeps collections, which are not states; collections list shows all but Bloom filters", name)
	}
	return nil
}
