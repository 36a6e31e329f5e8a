package main

import (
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
		name: "remote-many-traced", callers: 256, grains: 1000, hosts: otherProcess, observed: traced, metric: callRate,
		note: "`remote-many`, traced in the same way.",
	},
}

// An observation is how a row's silos are being looked at, if they are.
type observation int

const (
	unobserved observation = iota
	watched
	traced
)

func (o observation) configure(config *granary.Config) {
	if o == traced {
		config.TracerProvider = sdktrace.NewTracerProvider()
	}
}

func (o observation) begin(silo *granary.Silo) {
	if o == watched {
		router.OriginOf(silo).Meter().Watch(1 << 62)
	}
}
