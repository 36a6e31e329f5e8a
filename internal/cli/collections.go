package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

func (a *app) collectionsCommand() *cobra.Command {
	var p paging
	list := &cobra.Command{
		Use: "list NAME", Short: "List the items of a collection or the keys of a directory, latest first",
		Example: "  granary collections list notes --all --json | jq '.content[].value'",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			name, err := ops.ParseKey(args[0])
			if err != nil {
				return err
			}
			return listing[ops.Item]{
				read: func(ctx context.Context, from string, limit int) (granary.Page[ops.Item], error) {
					return s.api.Items(ctx, name, from, limit)
				},
				header: []any{"ID", "ITEM"},
				row: func(t *table, item ops.Item) {
					if item.Key != nil {
						t.row(item.ID, *item.Key)
					} else {
						t.row(item.ID, cut(string(safeJSON(item.Value)), valueWidth))
					}
				},
				none: "There are no items.",
			}.print(ctx, a, p)
		}),
	}
	p.addFlags(list)
	return group("collections", "Read collections and directories, as JSON", list)
}
