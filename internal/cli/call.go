package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/jsoncall"
)

const (
	// exitMethodError is the exit code for a method that ran, and returned an error.
	exitMethodError = 8
	// paramsBytesMax bounds the JSON that is read from standard input.
	paramsBytesMax = 16 << 20
)

func (a *app) callCommand() *cobra.Command {
	return &cobra.Command{
		Use: "call TYPE KEY METHOD [JSON]", Short: "Call a grain's method, and print its result as JSON",
		Long: `Call a grain's method, and print its result as JSON.
JSON is an object that names the parameters, or - to read that from standard input.

The exit code is 5 if the call did not run, 6 if it may have, and 8 if the method
ran and returned an error.`,
		Example: `  granary call Account ada Deposit '{"cents": 500}'`,
		Args:    takes(3, 4), ValidArgsFunction: a.completeType,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			params, err := a.params(ctx, args[3:])
			if err != nil {
				return err
			}
			id, err := a.grainOf(ctx, s.api, args[0], args[1])
			if err != nil {
				return err
			}
			ctx, cancel := a.bounded(ctx)
			defer cancel()
			result, err := jsoncall.Call(ctx, s.client, id, strings.TrimSpace(args[2]), params)
			if err != nil {
				return exitError{err, callExitCode(err)}
			}
			return a.print(json.RawMessage(result), func(t *table) { t.json(result) })
		}),
	}
}

func (a *app) params(ctx context.Context, args []string) ([]byte, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if args[0] != "-" {
		return []byte(args[0]), nil
	}
	params, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.stdin, paramsBytesMax+1)) })
	if len(params) > paramsBytesMax {
		return nil, usagef("the JSON is over the limit of %d MiB", paramsBytesMax>>20)
	}
	return params, err
}

// callExitCode goes by the call's outcome alone: a method's own error may wrap anything.
func callExitCode(err error) int {
	_, mistaken := errors.AsType[*jsoncall.InputError](err)
	switch {
	case errors.Is(err, granary.ErrUnknownOutcome):
		return exitUnknownOutcome
	case !errors.Is(err, granary.ErrNotRun):
		return exitMethodError
	case mistaken:
		return exitUsage
	}
	return exitUnavailable
}
