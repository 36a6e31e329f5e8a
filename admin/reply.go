package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

// How long a request waits for the cluster. ui/api.js waits a little longer.
const (
	readTimeout   = 8 * time.Second
	actionTimeout = 45 * time.Second
)

// A problem is a failed request. Its kind chooses how the page shows it.
type problem struct {
	status        int
	kind, message string
}

func (p *problem) write(w http.ResponseWriter) {
	if p.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, p.status, map[string]string{"kind": p.kind, "message": p.message})
}

func problemOf(err error) *problem {
	switch {
	case errors.Is(err, ops.ErrInvalid):
		return &problem{http.StatusBadRequest, "input", err.Error()}
	case errors.Is(err, ops.ErrNotFound):
		return &problem{http.StatusNotFound, "input", err.Error()}
	case errors.Is(err, granary.ErrIndexIncomplete):
		return &problem{http.StatusConflict, "input", err.Error()}
	}
	return &problem{http.StatusServiceUnavailable, "cluster", err.Error()}
}

// endpoint serves a function of the query's parameters as JSON.
func endpoint[T any](fn func(context.Context, url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// URL.Query drops a malformed pair, which could turn a key into the empty one.
		params, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			(&problem{http.StatusBadRequest, "input", "the query is malformed: " + err.Error()}).write(w)
			return
		}
		timeout := readTimeout
		if r.Method == http.MethodPost {
			timeout = actionTimeout
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		result, err := fn(ctx, params)
		if err != nil {
			problemOf(err).write(w)
			return
		}
		writeJSON(w, http.StatusOK, result)
	}
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		(&problem{http.StatusInternalServerError, "cluster", err.Error()}).write(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the browser has left
}
