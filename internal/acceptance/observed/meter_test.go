package observed

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/meter"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store/memory"
)

func meterOf(s *granary.Silo) *meter.Meter { return router.OriginOf(s).Meter() }

func counts(s meter.Snapshot) (text string) {
	for _, m := range s.Methods {
		text += fmt.Sprintf("%s.%s %d/%d; ", m.Type, m.Name, m.Errors, m.Calls)
	}
	return text
}

func TestTheMeterCountsEachCallOnItsGrainsSilo(t *testing.T) {
	for caller := range 2 {
		run(t, 2, func(c *granary.Config) { c.Limits.GrainCalls = 1 }, func(t *testing.T, c *simcluster.Cluster) {
			place(t, c.Silo(0), "a")
			ref, host, other := GetProbe(c.Silo(caller), "a"), meterOf(c.Silo(0)), meterOf(c.Silo(1))
			host.Watch(time.Minute)
			other.Watch(time.Minute)
			trouble(t, ref, func() {})
			check(t, ref.Remind(t.Context(), time.Second), ref.Glance(t.Context()))
			want(t, "failed", ref.Fail(t.Context()) != nil, true)
			time.Sleep(2 * time.Minute)
			check(t, ref.Save(t.Context())) // too late

			s := host.Snapshot()
			want(t, "errors and calls", counts(s), "Probe.Block 2/3; Probe.Fail 1/1; Probe.Glance 0/1; Probe.OnReminder 0/1; Probe.Remind 0/1; ")
			want(t, "latency, with the wait in line", s.Methods[0].Latency.Sum.Round(time.Second), 7*time.Second)
			want(t, "the hottest grain", fmt.Sprint(s.Grains[0].ID, s.Grains[0].Calls), fmt.Sprint(ref.ID(), 7))
			want(t, "on", host.On(), false)
			want(t, "the other silo", counts(other.Snapshot()), "")
		})
	}
}

func TestTheMeterDoesNotCountARedirection(t *testing.T) {
	run(t, 2, nil, func(t *testing.T, c *simcluster.Cluster) {
		place(t, c.Silo(0), "a")
		ref, left := GetProbe(c.Connect(), "a"), meterOf(c.Silo(0))
		check(t, ref.MoveTo(t.Context(), c.Silo(1).ID()))
		time.Sleep(time.Second)
		left.Watch(time.Minute)
		check(t, ref.Save(t.Context()))
		want(t, "the silo that it left", counts(left.Snapshot()), "")
	})
}

func TestNeitherATraceNorTheMeterMakesALocalCallAllocate(t *testing.T) {
	silo, err := granary.Start(t.Context(), granary.Config{Store: memory.New(), Grains: probes()})
	check(t, err)
	defer func() { check(t, silo.Stop(context.Background())) }()
	ctx := trace.ContextWithSpanContext(withMembers(t.Context(), t, 3, "v"),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	meterOf(silo).Watch(time.Hour)
	rounds := make([]float64, 100) // the silo's own work adds to some
	for i := range rounds {
		rounds[i] = testing.AllocsPerRun(4, func() { _, _ = GetProbe(silo, "a").Glanced(ctx) })
	}
	want(t, "allocations", slices.Min(rounds), 1)
	want(t, "methods counted", len(meterOf(silo).Snapshot().Methods), 1)
}
