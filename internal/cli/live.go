package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/ops"
)

// liveCommands are those that ask the silos.
func (a *app) liveCommands() []*cobra.Command {
	return []*cobra.Command{a.statusCommand(), a.topCommand(), a.grainsCommand(), a.callCommand(), a.drainCommand(), a.auditCommand()}
}

// incomplete is the error of a command whose printed result lacks these silos.
func incomplete(unanswered []ops.Unanswered) error {
	if len(unanswered) == 0 {
		return nil
	}
	var reasons []string
	for _, u := range unanswered {
		reasons = append(reasons, fmt.Sprintf("silo %v: %s", u.Silo, u.Error))
	}
	return failf(exitUnwell, "the result is incomplete: %s", strings.Join(reasons, "; "))
}

// brief shows a duration to two or three digits.
func brief(s ops.Seconds) string {
	d := s.Duration()
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd%dh", d/(24*time.Hour), d/time.Hour%24)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d/time.Minute%60)
	case d >= time.Minute:
		return d.Round(time.Second).String()
	}
	unit := time.Nanosecond
	for d/unit >= 100 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// completeSilo offers the addresses of the members.
func (a *app) completeSilo(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.complete(cmd, typed, func(_ context.Context, api *ops.API) ([]string, error) { return api.Addresses(), nil })
}
