package telemetry

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"
)

// OpenTelemetry hides its context keys, so they are learnt by being asked for them.
var (
	spanKey    = keyOf(func(ctx context.Context) { trace.SpanFromContext(ctx) })
	baggageKey = keyOf(func(ctx context.Context) { baggage.FromContext(ctx) })
)

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

func keyOf(look func(context.Context)) any {
	spy := &keySpy{Context: context.Background()}
	look(spy)
	return spy.key
}

// Carries reports whether a callee's context has its caller's value for key.
func Carries(key any) bool { return key == spanKey || key == baggageKey }

// Inherit returns a callee's value for such a key. It is what [Append] and [Attach]
// would deliver, so a local callee cannot end its caller's span or see more baggage.
func Inherit(caller context.Context, key any) any {
	ctx := context.Background()
	if key == baggageKey {
		return withBaggage(ctx, baggageOf(caller)).Value(key)
	}
	if span := trace.SpanContextFromContext(caller); span.IsValid() {
		return trace.ContextWithRemoteSpanContext(ctx, span).Value(key)
	}
	return nil
}

// Append encodes the trace of ctx, which takes no bytes if there is none, and
// otherwise under 32 KiB:
//
//	trace ID     16 bytes, zero if there is only baggage
//	span ID      8 bytes
//	flags        1 byte
//	length       2 bytes, little-endian, of the trace state
//	trace state  as in the W3C header
//	baggage      as in the W3C header
func Append(ctx context.Context, b []byte) []byte {
	span, bag := trace.SpanContextFromContext(ctx), baggageOf(ctx)
	if !span.IsValid() && bag == "" {
		return b
	}
	traceID, spanID, state := span.TraceID(), span.SpanID(), span.TraceState().String()
	b = append(append(append(b, traceID[:]...), spanID[:]...), byte(span.TraceFlags()))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(state)))
	return append(append(b, state...), bag...)
}

const fixedBytes = 27

// Attach returns ctx with the trace that [Append] encoded. As W3C Trace Context asks,
// what cannot be read is left out, and fails no call.
func Attach(ctx context.Context, b []byte) context.Context {
	if len(b) < fixedBytes {
		return ctx
	}
	end := fixedBytes + int(binary.LittleEndian.Uint16(b[25:]))
	if end > len(b) {
		return ctx
	}
	state, _ := trace.ParseTraceState(string(b[fixedBytes:end]))
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(b), SpanID: trace.SpanID(b[16:]), TraceFlags: trace.TraceFlags(b[24]), TraceState: state,
	})
	if span.IsValid() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, span)
	}
	return withBaggage(ctx, string(b[end:]))
}

// The limits of W3C Baggage. Past the first, baggage.Parse gives up on all of it.
const maxBaggageBytes, maxBaggageMembers = 8192, 64

// baggageOf encodes as many members as fit, and always the same ones.
func baggageOf(ctx context.Context) string {
	bag := baggage.FromContext(ctx)
	if bag.Len() == 0 {
		return ""
	}
	members := bag.Members()
	slices.SortFunc(members, func(a, b baggage.Member) int { return strings.Compare(a.Key(), b.Key()) })
	var kept []string
	room := maxBaggageBytes
	for _, m := range members {
		if text := m.String(); text != "" && len(text) <= room && len(kept) < maxBaggageMembers {
			kept, room = append(kept, text), room-len(text)-len(",")
		}
	}
	return strings.Join(kept, ",")
}

func withBaggage(ctx context.Context, encoded string) context.Context {
	if bag, _ := baggage.Parse(encoded); bag.Len() > 0 {
		return baggage.ContextWithBaggage(ctx, bag)
	}
	return ctx
}
