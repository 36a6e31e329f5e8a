package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/ops"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the silos, their health and what they host",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withAPI(func(ctx context.Context, api *ops.API, _ []string) error {
			status, err := api.Status(ctx)
			if err != nil {
				return err
			}
			if err := a.print(status, func(t *table) { showStatus(t, status) }); err != nil {
				return err
			}
			if problems := problemsOf(status); len(problems) > 0 {
				return failf(exitUnwell, "%s", strings.Join(problems, "; "))
			}
			return nil
		}),
	}
}

func showStatus(t *table, status ops.Status) {
	t.linef("Cluster %s, view %d", status.Cluster, status.View)
	if len(status.Silos) == 0 {
		return
	}
	t.linef("")
	t.row("SILO", "STATE", "UPTIME", "ACTIVATIONS", "WAITING", "HEAP", "RING", "LABELS")
	hosts, activations := map[string]int{}, map[string]int{}
	for _, s := range status.Silos {
		var labels []string
		for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
			labels = append(labels, name+"="+s.Labels[name])
		}
		ring := fmt.Sprintf("%.0f%%", 100*s.Share)
		if s.Error != "" {
			t.row(s.ID, stateOf(s), "", "", "", "", ring, strings.Join(labels, ","))
		} else {
			t.row(s.ID, stateOf(s), brief(s.Uptime), s.Activations, s.WaitingCalls, heapOf(s), ring, strings.Join(labels, ","))
		}
		for _, name := range s.Types {
			hosts[name]++
			activations[name] += s.ActivationsByType[name]
		}
	}
	if len(hosts) > 0 {
		t.linef("")
		t.row("TYPE", "SILOS", "ACTIVATIONS")
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		t.row(name, hosts[name], activations[name])
	}
}

func stateOf(s ops.SiloStatus) string {
	switch {
	case s.Error != "":
		return "no answer"
	case s.Draining:
		return "draining"
	case !s.Ready:
		return "not ready"
	}
	return "ready"
}

func heapOf(s ops.SiloStatus) string {
	heap := fmt.Sprintf("%.1f MiB", float64(s.HeapBytes)/(1<<20))
	if s.MemoryUsed > 0 {
		heap += fmt.Sprintf(" (%.0f%%)", 100*s.MemoryUsed)
	}
	return heap
}

// problemsOf leaves out a silo that is unready because someone wanted it drained.
func problemsOf(status ops.Status) (problems []string) {
	if status.ViewError != "" {
		problems = append(problems, status.ViewError)
	}
	if len(status.Silos) == 0 {
		problems = append(problems, "no silo is up")
	}
	for _, s := range status.Silos {
		if s.Error != "" {
			problems = append(problems, fmt.Sprintf("silo %v did not answer: %s", s.ID, s.Error))
		} else if i := slices.IndexFunc(s.Checks, func(c ops.HealthCheck) bool { return !c.OK }); i >= 0 && s.Checks[i].Name != "draining" {
			problems = append(problems, fmt.Sprintf("silo %v fails its %s check: %s", s.ID, s.Checks[i].Name, s.Checks[i].Reason))
		}
	}
	return problems
}

func (a *app) drainCommand() *cobra.Command {
	return a.confirmable(&cobra.Command{
		Use: "drain SILO", Short: "Move a silo's grains to the others, and keep new ones away",
		Long: `Move a silo's grains to the others, and keep new ones away until it is restarted.
SILO is an ID or an address. The drain goes on if this command ends first.`,
		Args: takes(1, 1), ValidArgsFunction: a.completeSilo,
		RunE: a.withSession(func(ctx context.Context, s *session, args []string) error {
			silo, err := a.describeSilo(ctx, s.api, args[0])
			if err != nil {
				return err
			}
			consequence := ""
			if len(silo.SoleHostOf) > 0 {
				consequence = ", which leaves no silo for " + strings.Join(silo.SoleHostOf, ", ")
			}
			if err := a.confirm(ctx, "drain silo %v%s", silo.ID, consequence); err != nil {
				return err
			}
			ctx, cancel := a.bounded(ctx)
			defer cancel()
			drained, err := s.api.Drain(ctx, silo.ID.String())
			if err != nil {
				return failf(exitUnknownOutcome, "%w; status shows how far it has come", err)
			}
			return a.print(drained, func(t *table) { t.linef("Drained silo %v%s.", drained.Silo, consequence) })
		}),
	})
}

// describeSilo fails for a silo that does not answer.
func (a *app) describeSilo(ctx context.Context, api *ops.API, name string) (none ops.SiloStatus, _ error) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	id, err := api.MatchSilo(ctx, name)
	if err != nil {
		return none, err
	}
	status, err := api.Status(ctx)
	if err != nil {
		return none, err
	}
	switch i := slices.IndexFunc(status.Silos, func(s ops.SiloStatus) bool { return s.ID == id }); {
	case i < 0:
		return none, failf(exitNotFound, "silo %v has just left", id)
	case status.Silos[i].Error != "":
		return none, failf(exitUnavailable, "silo %v did not answer: %s", id, status.Silos[i].Error)
	default:
		return status.Silos[i], nil
	}
}
