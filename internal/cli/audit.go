package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/ops"
)

func (a *app) auditCommand() *cobra.Command {
	return &cobra.Command{
		Use: "audit", Short: "Check the activations against the directory",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withAPI(func(ctx context.Context, api *ops.API, _ []string) error {
			audit, err := api.Audit(ctx)
			if err != nil {
				return err
			}
			err = a.print(audit, func(t *table) {
				t.linef("Silos: %d. Activations: %d. Entries: %d. Findings: %d.", audit.Silos, audit.Activations, audit.Entries, len(audit.Findings))
				for _, f := range audit.Findings {
					t.row(f.Type, f.Key, f.Problem)
				}
			})
			switch {
			case err != nil:
				return err
			case len(audit.Findings) > 0:
				return failf(exitUnwell, "the directory and the activations disagree")
			case len(audit.Unanswered) > 0:
				return incomplete(audit.Unanswered)
			case audit.Silos == 0:
				return failf(exitUnwell, "no silo is up")
			case audit.ViewChanged:
				return failf(exitUnwell, "silos came or went meanwhile, so some entries may have been missed; run it again")
			}
			return nil
		}),
	}
}
