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
	var p paging
	cmd := &cobra.Command{
		Use: "list TYPE", Short: "List the stored states of a grain type",
		Example: "  granary state list Parcel --store sqlite:p.db --limit 5 --json",
		Args:    takes(1, 1), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			if err := checkHasStates(args[0]); err != nil {
				return err
			}
			var d damage
			return d.after(listing[ops.State]{
				read: func(ctx context.Context, from string, limit int) (granary.Page[ops.State], error) {
					return d.count(s.api.States(ctx, args[0], from, limit))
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
			}.print(ctx, a, p))
		}),
	}
	p.addFlags(cmd)
	return cmd
}

func (a *app) stateGetCommand() *cobra.Command {
	var p paging
	cmd := &cobra.Command{
		Use: "get TYPE KEY", Short: "Show a grain's stored states in full",
		Example: "  granary state get Parcel P-1042 --json | jq '.content[0].value'",
		Args:    takes(2, 2), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			if err := checkHasStates(args[0]); err != nil {
				return err
			}
			id, err := a.grainOf(ctx, s.api, args[0], args[1])
			if err != nil {
				return err
			}
			var d damage
			return d.after(listing[ops.State]{
				read: func(ctx context.Context, from string, limit int) (granary.Page[ops.State], error) {
					page, err := d.count(s.api.GrainStates(ctx, id, from, limit))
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
			}.print(ctx, a, p))
		}),
	}
	p.addFlags(cmd)
	return cmd
}

// checkHasStates refuses the types of package collections. Their records are not
// states, so a listing would call a full collection empty.
func checkHasStates(grainType string) error {
	if name, err := ops.MatchName("grain type", grainType, []string{"granary:List", "granary:BloomFilter"}); err == nil {
		return usagef("%s keeps collections, which this command cannot show; read them in Go, with package collections", name)
	}
	return nil
}

// damage counts the unreadable states of a listing, which shows them and goes on.
type damage int

func (d *damage) count(page granary.Page[ops.State], err error) (granary.Page[ops.State], error) {
	for _, s := range page.Content {
		if s.Error != "" {
			*d++
		}
	}
	return page, err
}

// after returns the error of the whole listing.
func (d *damage) after(err error) error {
	if err == nil && *d > 0 {
		return failf(exitUnwell, "%d of the states cannot be read", *d)
	}
	return err
}
