package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cursor"
)

// paging holds the flags of a command that lists.
type paging struct {
	limit  int
	cursor string
	all    bool
}

func (p *paging) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntVar(&p.limit, "limit", 50, "the most items in a page, up to 1000")
	cmd.Flags().StringVar(&p.cursor, "cursor", "", "go on from an earlier page, whose next `cursor` this is")
	cmd.Flags().BoolVar(&p.all, "all", false, "print every page; with --json, one a line")
}

// A listing is a command's pages. header and row lay out its table.
type listing[T any] struct {
	read   func(ctx context.Context, cursor string, limit int) (granary.Page[T], error)
	header []any
	row    func(*table, T)
	// none is said if there are no items at all.
	none string
}

// print prints the pages that the flags ask for, and gives each --timeout.
func (l listing[T]) print(ctx context.Context, a *app, p paging) error {
	if err := cursor.CheckLimit(p.limit); err != nil {
		return usagef("--limit: %w", err)
	}
	for from, first := strings.TrimSpace(p.cursor), true; ; first = false {
		bounded, cancel := a.bounded(ctx)
		page, err := l.read(bounded, from, p.limit)
		cancel()
		if err != nil {
			return err
		}
		err = a.print(page, func(t *table) {
			if first && len(page.Content) > 0 && l.header != nil {
				t.row(l.header...)
			}
			for _, item := range page.Content {
				l.row(t, item)
			}
		})
		if from = page.Next; err == nil && from != "" && p.all {
			continue
		}
		switch {
		case err != nil || a.json:
		case from != "":
			a.notef("There is more: add --all, or --cursor %s", from)
		case first && len(page.Content) == 0:
			a.notef("%s", l.none)
		}
		return err
	}
}
