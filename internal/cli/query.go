package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

func (a *app) queryCommand() *cobra.Command {
	var p paging
	var from, before string
	cmd := &cobra.Command{
		Use: "query TYPE INDEX [VALUE]", Short: "Find grains by an index",
		Long: `Find the grains that have VALUE in an index, or a value in a range. With neither, list the whole index.

A string is written like a key. A time is a date, which stands for its midnight in UTC, or is in RFC 3339.`,
		Example: `  granary query Parcel city Lisbon
  granary query Parcel due --from 2026-03-01 --before 2026-03-01T12:00:00+01:00`,
		Args: takes(2, 3), ValidArgsFunction: a.completeIndex,
	}
	cmd.RunE = a.withSession(func(ctx context.Context, s *session, args []string) error {
		q := ops.Query{Type: args[0], Index: args[1]}
		if len(args) > 2 {
			q.Equal = &args[2]
		}
		if cmd.Flags().Changed("from") {
			q.From = &from
		}
		if cmd.Flags().Changed("before") {
			q.Before = &before
		}
		return listing[ops.Match]{
			read: func(ctx context.Context, from string, limit int) (granary.Page[ops.Match], error) {
				return s.api.Query(ctx, q, from, limit)
			},
			header: []any{"KEY", "VALUE"},
			row:    func(t *table, m ops.Match) { t.row(m.Key, cut(m.Value, valueWidth)) },
			none:   "No grain matches.",
		}.print(ctx, a, p)
	})
	cmd.Flags().StringVar(&from, "from", "", "the range's lowest `value`")
	cmd.Flags().StringVar(&before, "before", "", "the first `value` past the range")
	p.addFlags(cmd)
	return cmd
}

func (a *app) completeIndex(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeType(cmd, args, typed)
	}
	return a.complete(cmd, typed, func(ctx context.Context, api *ops.API) (names []string, _ error) {
		types, err := api.StoredTypes(ctx)
		for _, t := range types {
			for _, x := range t.Indexes {
				if strings.EqualFold(t.Name, args[0]) {
					names = append(names, x.Name)
				}
			}
		}
		return names, err
	})
}
