package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store/storeurl"
)

// completionPatience is how long a shell may hang on a store that is away.
const completionPatience = 2 * time.Second

// completeType is the ValidArgsFunction of a command whose first argument is TYPE.
func (a *app) completeType(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.complete(cmd, typed, func(ctx context.Context, api *ops.API) ([]string, error) { return api.TypeNames(ctx) })
}

// complete offers those of the names that start with what is typed. It is silent
// about errors, which would land in the middle of the user's line.
func (a *app) complete(cmd *cobra.Command, typed string, list func(context.Context, *ops.API) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	a.timeout = min(a.timeout, completionPatience)
	var names []string
	_ = a.withAPI(func(ctx context.Context, api *ops.API, _ []string) (err error) {
		names, err = list(ctx, api)
		return err
	})(cmd, nil)
	return offer(names, typed)
}

func (a *app) completeCluster(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	var names []string
	if s, err := a.openStore(ctx, storeurl.MustExist()); err == nil {
		names, _ = ops.Clusters(ctx, s)
		_ = s.Close()
	}
	return offer(names, typed)
}

// offer leaves out any name that a shell could take for more than a word.
func offer(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return ident.CheckName(name) != nil || !strings.HasPrefix(strings.ToLower(name), strings.ToLower(typed))
	}), cobra.ShellCompDirectiveNoFileComp
}
