package gateway

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/jsoncall"
	"github.com/granary/granary/internal/jsonmap"
)

// A failure is the body of an error response.
type failure struct {
	status  int
	Outcome string   `json:"outcome"`
	Code    string   `json:"code"`
	Message string   `json:"message"`
	Field   string   `json:"field,omitempty"`
	Is      []string `json:"is,omitempty"`
}

// The outcomes.
const (
	notRun  = "not_run"
	unknown = "unknown"
	failed  = "failed"
)

// The kinds of failure, each with a status of its own.
var (
	badRequest      = kind(http.StatusBadRequest, notRun, "bad_request", "the key or the JSON is not valid")
	unauthenticated = kind(http.StatusUnauthorized, notRun, "unauthenticated", ErrUnauthenticated.Error())
	forbidden       = kind(http.StatusForbidden, notRun, "forbidden", "the request is not allowed")
	notFound        = kind(http.StatusNotFound, notRun, "not_found", "the path names no exposed method")
	wrongMethod     = kind(http.StatusMethodNotAllowed, notRun, "method_not_allowed", "every call is a POST")
	tooLarge        = kind(http.StatusRequestEntityTooLarge, notRun, "too_large", "the body is too large")
	methodError     = kind(http.StatusUnprocessableEntity, failed, "method_error", "the method returned an error")
	overloaded      = kind(http.StatusTooManyRequests, notRun, "overloaded", "the grain or its silo is overloaded; the call did not run")
	internal        = kind(http.StatusInternalServerError, unknown, "internal", "the call failed, and may have run")
	unavailable     = kind(http.StatusServiceUnavailable, notRun, "unavailable", "the grain is not available; the call did not run")
	timeout         = kind(http.StatusGatewayTimeout, unknown, "timeout", "the call timed out, and may have run")

	kinds = []failure{badRequest, unauthenticated, forbidden, notFound, wrongMethod, tooLarge, methodError, overloaded, internal, unavailable, timeout}
)

func kind(status int, outcome, code, message string) failure {
	return failure{status: status, Outcome: outcome, Code: code, Message: message}
}

func (f failure) because(message string) *failure {
	f.Message = message
	return &f
}

func (f *failure) retriable() bool {
	return f.status == overloaded.status || f.status == unavailable.status
}

func (f *failure) send(w http.ResponseWriter) {
	if f.retriable() {
		w.Header().Set("Retry-After", "1")
	} else if f.status == unauthenticated.status {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := json.Marshal(f, jsontext.AllowInvalidUTF8(true)) // only strings
	sendJSON(w, f.status, append(body, '\n'))
}

// explain decides what a caller hears of err, and logs what it does not.
func (h *handler) explain(ctx context.Context, call Call, err error) *failure {
	var f failure
	switch mistake, isMistake := errors.AsType[*jsoncall.InputError](err); {
	case isMistake:
		f = badRequest
		f.Message, f.Field = mistake.Message, mistake.Field
		return &f
	case errors.Is(err, granary.ErrNotRun) && errors.Is(err, granary.ErrOverloaded):
		return new(overloaded) // a line for each would add to the load
	case errors.Is(err, granary.ErrNotRun):
		f = unavailable
	case errors.Is(err, granary.ErrUnknownOutcome) && errors.Is(err, context.DeadlineExceeded):
		f = timeout
	case errors.Is(err, granary.ErrUnknownOutcome):
		f = internal
		if e, ok := errors.AsType[*jsonmap.Error](err); ok {
			f.Message, f.Field = "the method ran, but its results cannot be given as JSON: "+e.Message(), e.Field
		}
	default:
		f = methodError
		for _, name := range fault.Names(err) {
			f.Is = append(f.Is, path.Base(name))
		}
		if h.RevealErrors || len(f.Is) > 0 && !showsPlumbing(err) {
			return f.because(err.Error())
		}
		f.Message += ", whose text is in the gateway's log; see Config.RevealErrors"
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		h.Logger.WarnContext(ctx, "gateway call failed", "grain", call.Grain, "method", call.Method, "status", f.status, "error", err)
	}
	return &f
}

var plumbing = []error{
	granary.ErrPanic, granary.ErrDeadlock, granary.ErrOverloaded, granary.ErrConflict, granary.ErrStopped,
	fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrClosed, net.ErrClosed, os.ErrDeadlineExceeded, io.ErrClosedPipe,
}

// showsPlumbing reports whether a method's error passes on a failure of the runtime,
// a file or a connection, whose text may hold addresses, paths or a panic's value.
// Only its text tells of a nested call that did not run, or that was wrapped with %v.
func showsPlumbing(err error) bool {
	return slices.ContainsFunc(plumbing, func(cause error) bool { return errors.Is(err, cause) }) ||
		strings.Contains(err.Error(), "granary: ")
}
