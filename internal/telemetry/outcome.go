package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/granary/granary/internal/fault"
)

// errUnwound stands for the result of a function that never returned.
var errUnwound = fault.Unknown("%w, or runtime.Goexit", fault.ErrPanic)

var causes = [...]struct {
	err  error
	name string
}{
	{fault.ErrDeadlock, "deadlock"},
	{fault.ErrOverloaded, "overloaded"},
	{fault.ErrConflict, "conflict"},
	{fault.ErrPanic, "panic"},
	{fault.ErrStopped, "stopped"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

// errorType names the cause of an error from a fixed list, so that no message can
// become a time series.
func errorType(err error) attribute.KeyValue {
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return semconv.ErrorTypeKey.String(cause.name)
		}
	}
	return semconv.ErrorTypeOther
}

// errorAttributes is empty for a success, as the conventions ask.
func errorAttributes(err error) []attribute.KeyValue {
	if err == nil {
		return nil
	}
	return []attribute.KeyValue{errorType(err)}
}

var callSucceeded = []attribute.KeyValue{semconv.RPCStatusCodeKey.String("OK")}

// callOutcome describes how a call ended.
func callOutcome(err error) []attribute.KeyValue {
	status := "ERROR"
	switch {
	case err == nil:
		return callSucceeded
	case errors.Is(err, fault.ErrNotRun):
		status = "NOT_RUN"
	case errors.Is(err, fault.ErrUnknownOutcome):
		status = "UNKNOWN_OUTCOME"
	}
	return []attribute.KeyValue{semconv.RPCStatusCodeKey.String(status), errorType(err)}
}
