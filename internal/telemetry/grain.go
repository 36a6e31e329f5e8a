package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/ident"
)

// State reports an operation on the named state, or on all of a grain's if the name
// is empty.
func (t *Telemetry) State(ctx context.Context, grain ident.GrainID, name, operation string, run func(context.Context) error) error {
	var detail []attribute.KeyValue
	if name != "" { // it may be made from a key, so it stays out of metrics
		detail = append(detail, stateNameKey.String(name))
	}
	return t.observe(ctx, step{operation + " state", t.stateOperations, []attribute.KeyValue{stateOperationKey.String(operation)}, detail}, grain, run)
}

// Activate reports an activation, as part of the trace of the call that it is for.
func (t *Telemetry) Activate(ctx context.Context, cause trace.SpanContext, grain ident.GrainID, run func(context.Context) error) error {
	if t.tracer != nil && cause.IsValid() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, cause)
	}
	return t.observe(ctx, step{verb: "activate", durations: t.activations}, grain, run)
}

// Remind reports a reminder's tick.
func (t *Telemetry) Remind(ctx context.Context, grain ident.GrainID, name string, late time.Duration, missed int, run func(context.Context) error) error {
	t.lateness.Record(ctx, max(late, 0).Seconds(), metric.WithAttributes(grainTypeKey.String(grain.Type)))
	detail := []attribute.KeyValue{reminderMissedKey.Int(missed)}
	if t.userData {
		detail = append(detail, reminderNameKey.String(text(name)))
	}
	return t.observe(ctx, step{verb: "remind", durations: t.reminders, detail: detail}, grain, run)
}

// A step is work that the runtime does for a grain.
type step struct {
	verb      string
	durations metric.Float64Histogram
	// labels have few values, and go in the metric too. Detail is for the span alone.
	labels, detail []attribute.KeyValue
}

func (t *Telemetry) observe(ctx context.Context, s step, grain ident.GrainID, run func(context.Context) error) error {
	labels, began := append(s.labels, grainTypeKey.String(grain.Type)), time.Now() //nolint:gocritic // s is ours
	ctx, span := t.start(ctx, s.verb+" "+grain.Type, grain.Key, trace.WithAttributes(slices.Concat(labels, s.detail)...))
	err := errUnwound
	defer func() {
		outcome := errorAttributes(err)
		if s.durations.Enabled(ctx) {
			s.durations.Record(ctx, secondsSince(began), metric.WithAttributes(append(labels, outcome...)...))
		}
		t.finish(span, err, outcome...)
	}()
	err = run(ctx)
	return err
}
