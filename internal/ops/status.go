package ops

import (
	"context"
	"maps"
	"slices"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/membership"
)

// Status reads the view and asks each member about itself.
func (a *API) Status(ctx context.Context) (Status, error) {
	view, stale, err := a.view(ctx)
	if err != nil {
		return Status{}, err
	}
	answers, unanswered, err := askAll(ctx, a, hosts(view, ""), inspect.AskVitals, noArguments, promptly)
	if err != nil {
		return Status{}, err
	}
	status := Status{Cluster: a.cluster.Name, View: view.Number, Silos: []SiloStatus{}}
	if stale != nil {
		status.ViewError = stale.Error()
	}
	var ring directory.Owners
	ring.OnView(view)
	for _, m := range view.Members { // the answers are in this order too
		s := describeMember(view, &ring, m)
		if len(answers) > 0 && answers[0].silo == m.ID {
			s.setVitals(answers[0].answer)
			answers = answers[1:]
		} else {
			s.Error, unanswered = unanswered[0].Error, unanswered[1:]
		}
		status.Silos = append(status.Silos, s)
	}
	return status, nil
}

func describeMember(view *membership.View, ring *directory.Owners, m membership.Member) SiloStatus {
	s := SiloStatus{
		ID: m.ID, Address: m.ID.Addr(), Labels: map[string]string{}, Draining: m.Draining, Types: hostedTypes(m),
		Ranges: []RingRange{}, Checks: []HealthCheck{}, ActivationsByType: map[string]int{},
	}
	maps.Copy(s.Labels, m.Labels)
	s.SoleHostOf = slices.DeleteFunc(slices.Clone(s.Types), func(name string) bool {
		return slices.ContainsFunc(view.Members, func(other membership.Member) bool {
			_, hosted := other.Types[name]
			return hosted && !other.Draining && other.ID != m.ID
		})
	})
	for _, r := range ring.Ranges(m.ID) {
		arc := RingRange{float64(r[0]) / (1 << 64), float64(r[1]) / (1 << 64)}
		s.Ranges, s.Share = append(s.Ranges, arc), s.Share+arc.To-arc.From
	}
	return s
}

func (s *SiloStatus) setVitals(v inspect.Vitals) {
	s.Ready, s.Uptime, s.WaitingCalls, s.Deadlocks = true, seconds(v.Uptime), v.WaitingCalls, v.Deadlocks
	s.HeapBytes, s.MemoryUsed, s.Goroutines = v.HeapBytes, v.MemoryUsed, v.Goroutines
	for _, c := range v.Checks {
		s.Checks, s.Ready = append(s.Checks, HealthCheck(c)), s.Ready && c.OK
	}
	for name, count := range v.Activations {
		s.ActivationsByType[name] = count
		s.Activations += count
	}
}
