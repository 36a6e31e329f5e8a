package main

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/router"
)

var observedRows = []*row{
	{
		name: "local-seq-watched", callers: 1, grains: 1, observed: watched,
		metric: timePerCall, target: target{factor: 1.1, of: granarySilos, row: "local-seq"},
		note: "`local-seq` with the dashboard's counters on.",
	},
	{
		name: "local-seq-traced", callers: 1, grains: 1, observed: traced, metric: timePerCall,
		note: "`local-seq` with both spans of every call recorded by the OpenTelemetry SDK, and none exported.",
	},
	{
		name: "local-seq-filtered", callers: 1, grains: 1, observed: filtered, metric: timePerCall,
		note: "`local-seq` with an incoming and an outgoing filter, which only pass the call on.",
	},
	{name: "remote-many-filtered", callers: 256, grains: 1000, hosts: otherProcess, observed: filtered, metric: callRate},
	{
		name: "remote-many-traced", callers: 256, grains: 1000, hosts: otherProcess, observed: traced, metric: callRate,
		note: "`remote-many`, traced as `local-seq-traced` is.",
	},
}

// An observation is how a row's silos are being looked at, if they are.
type observation int

const (
	unobserved observation = iota
	watched
	traced
	filtered
)

func (o observation) configure(config *granary.Config) {
	if o == traced {
		config.TracerProvider = sdktrace.NewTracerProvider()
	}
	if o == filtered {
		pass := []granary.Filter{func(ctx context.Context, _ granary.Call, next func(context.Context) error) error { return next(ctx) }}
		config.Incoming, config.Outgoing = pass, pass
	}
}

func (o observation) begin(silo *granary.Silo) {
	if o == watched {
		router.OriginOf(silo).Meter().Watch(1 << 62)
	}
}
