package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/ident"
)

type methodName struct{ grainType, method string }

// maxMethods bounds the values of rpc.method, since a gateway calls by name.
const maxMethods = 2000

// A Method reports the calls of one method. It holds what all of them share.
type Method struct {
	telemetry  *Telemetry
	name       string
	attributes []attribute.KeyValue
	client     []trace.SpanStartOption
	server     []trace.SpanStartOption
	succeeded  []metric.RecordOption
}

// Method returns the reporter of a method, or nil if t is nil.
func (t *Telemetry) Method(grainType, method string) *Method {
	if t == nil {
		return nil
	}
	id := methodName{grainType, method}
	if m, ok := t.methods.Load(id); ok {
		return m
	}
	name := grainType + "/" + method
	if t.methods.Size() >= maxMethods {
		id, name = methodName{}, "_OTHER"
	}
	m, _ := t.methods.LoadOrCompute(id, func() (*Method, bool) { return t.newMethod(name), false })
	return m
}

func (t *Telemetry) newMethod(name string) *Method {
	attributes := []attribute.KeyValue{semconv.RPCSystemNameKey.String("granary"), semconv.RPCMethodKey.String(name)}
	return &Method{
		telemetry: t, name: name, attributes: attributes,
		client:    []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attributes...)},
		server:    []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attributes...)},
		succeeded: []metric.RecordOption{metric.WithAttributes(slices.Concat(attributes, callSucceeded)...)},
	}
}

// Call reports the caller's side of the call that next makes.
func (t *Telemetry) Call(ctx context.Context, grain ident.GrainID, method string, next func(context.Context) error) error {
	m, began := t.Method(grain.Type, method), time.Now()
	ctx, span := t.start(ctx, m.name, grain.Key, m.client...)
	err := errUnwound
	defer func() { m.end(ctx, t.clientCalls, span, began, err) }()
	err = next(ctx)
	return err
}

// Serve begins the callee's side of a call that has waited in line since it arrived.
// The span may be nil.
func (m *Method) Serve(ctx context.Context, key string, arrived time.Time) (context.Context, trace.Span) {
	if m.telemetry.tracer == nil {
		return ctx, nil
	}
	return m.telemetry.start(ctx, m.name, key, m.server[0], m.server[1], trace.WithTimestamp(arrived))
}

// Served ends what Serve began or, with a nil span, reports a call that was refused.
func (m *Method) Served(ctx context.Context, span trace.Span, arrived time.Time, err error) {
	m.end(ctx, m.telemetry.serverCalls, span, arrived, err)
}

func (m *Method) end(ctx context.Context, durations metric.Float64Histogram, span trace.Span, began time.Time, err error) {
	outcome := callOutcome(err)
	if durations.Enabled(ctx) {
		options := m.succeeded
		if err != nil {
			options = []metric.RecordOption{metric.WithAttributes(slices.Concat(m.attributes, outcome)...)}
		}
		durations.Record(ctx, secondsSince(began), options...)
	}
	m.telemetry.finish(span, err, outcome...)
}
