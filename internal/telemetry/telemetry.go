// Package telemetry carries traces from caller to callee, which needs no set-up, and
// reports spans and metrics to the OpenTelemetry providers that a user gives.
package telemetry

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/rpcconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/ident"
)

const scope = "github.com/granary/granary"

// Granary's own attributes.
const (
	clusterKey        = attribute.Key("granary.cluster")
	siloAddressKey    = attribute.Key("granary.silo.address")
	grainTypeKey      = attribute.Key("granary.grain.type")
	grainKeyKey       = attribute.Key("granary.grain.key")
	stateNameKey      = attribute.Key("granary.state.name")
	stateOperationKey = attribute.Key("granary.state.operation")
	reminderNameKey   = attribute.Key("granary.reminder.name")
	reminderMissedKey = attribute.Key("granary.reminder.missed")
)

// Config says where to report. Either provider may be nil.
type Config struct {
	Tracers trace.TracerProvider
	Meters  metric.MeterProvider
	// UserData puts grain keys, reminder names and error messages in spans.
	UserData bool
}

// Telemetry reports for one silo or client. It is nil when there is nowhere to
// report, and only the methods that say so may then be called.
type Telemetry struct {
	// tracer is nil without a provider: a no-op one would still allocate.
	tracer   trace.Tracer
	meter    metric.Meter
	userData bool
	methods  *xsync.Map[methodName, *Method]

	clientCalls, serverCalls                metric.Float64Histogram
	activations, stateOperations, reminders metric.Float64Histogram
	lateness, commits                       metric.Float64Histogram
	commitWrites, commitBytes               metric.Int64Histogram
}

// New returns nil if config has no provider.
func New(config Config) (*Telemetry, error) {
	if config.Tracers == nil && config.Meters == nil {
		return nil, nil //nolint:nilnil // nil is how it is off
	}
	t := &Telemetry{meter: noop.Meter{}, userData: config.UserData, methods: xsync.NewMap[methodName, *Method]()}
	if config.Tracers != nil {
		t.tracer = config.Tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
	}
	if config.Meters != nil {
		t.meter = config.Meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	}
	return t, t.makeInstruments()
}

func (t *Telemetry) makeInstruments() error {
	client, clientErr := rpcconv.NewClientCallDuration(t.meter)
	server, serverErr := rpcconv.NewServerCallDuration(t.meter)
	t.clientCalls, t.serverCalls = client.Inst(), server.Inst()
	failures := []error{clientErr, serverErr}
	seconds := func(name, description string, bounds ...float64) metric.Float64Histogram {
		h, err := t.meter.Float64Histogram(name,
			metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...))
		failures = append(failures, err)
		return h
	}
	sizes := func(name, unit, description string, bounds ...float64) metric.Int64Histogram {
		h, err := t.meter.Int64Histogram(name,
			metric.WithUnit(unit), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...))
		failures = append(failures, err)
		return h
	}
	work := []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}
	t.activations = seconds("granary.activation.duration", "Time to construct a grain, load its state and run OnActivate.", work...)
	t.stateOperations = seconds("granary.state.operation.duration", "Time to load, write, update or clear a state.", work...)
	t.reminders = seconds("granary.reminder.duration", "Time that OnReminder took.", work...)
	t.lateness = seconds("granary.reminder.lateness", "Time from when a tick was due until it began.", 0.01, 0.1, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
	t.commits = seconds("granary.commit.duration", "Time that the store took over a commit.", work...)
	t.commitWrites = sizes("granary.commit.writes", "{write}", "Writes that shared a commit.", 1, 4, 16, 64, 256, 1024)
	t.commitBytes = sizes("granary.commit.size", "By", "Keys and values in a commit.", 1<<8, 1<<10, 1<<12, 1<<14, 1<<16, 1<<18, 1<<20, 1<<22, 1<<24)
	return errors.Join(failures...)
}

// start begins a span about a grain. The span is nil if there is no tracer.
func (t *Telemetry) start(ctx context.Context, name, key string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if t.tracer == nil {
		return ctx, nil
	}
	ctx, span := t.tracer.Start(ctx, name, options...)
	if t.userData && span.IsRecording() {
		span.SetAttributes(grainKeyKey.String(text(key)))
	}
	return ctx, span
}

// finish ends a span, which may be nil.
func (t *Telemetry) finish(span trace.Span, err error, attributes ...attribute.KeyValue) {
	if span == nil {
		return
	}
	span.SetAttributes(attributes...)
	if err != nil {
		description := ""
		if t.userData { // the runtime's messages name the grain, and a method's may hold anything
			description = strings.ToValidUTF8(err.Error(), "\uFFFD")
		}
		span.SetStatus(codes.Error, description)
	}
	span.End()
}

// text keeps a user's bytes from failing an export: OTLP takes only UTF-8.
func text(s string) string { return ident.Printable(s) }

func secondsSince(began time.Time) float64 { return time.Since(began).Seconds() }
