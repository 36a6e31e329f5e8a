package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmable gives --yes to a command that calls [app.confirm].
func (a *app) confirmable(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask first")
	return cmd
}

// confirm returns nil only if the user agrees to an action, such as "delete X".
// What comes down a pipe is never taken for an answer.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	action := fmt.Sprintf(format, args...)
	if a.yes {
		return nil
	}
	if !isTerminal(a.stdin) {
		return failf(exitRefused, "there is no terminal on which to ask; add --yes to %s", action)
	}
	fmt.Fprintf(a.stderr, "Really %s? [y/N] ", safe(action))
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(a.stderr)
	} else if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return failf(exitRefused, "nothing was changed")
}

// interruptibly waits for a read or write of a standard stream, which no context can
// end, and leaves it behind if ctx ends first.
func interruptibly[T any](ctx context.Context, wait func() (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = wait()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
