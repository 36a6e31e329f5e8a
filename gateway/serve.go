package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/granary/granary/internal/jsoncall"
)

// maxPooledBytes keeps a rare large body from staying in memory.
const maxPooledBytes = 1 << 20

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f := h.serve(w, r); f != nil {
		f.send(w)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) *failure {
	path := sentPath(r.URL)
	call, method, misdirected := h.resolve(path, r.URL.RawQuery)
	switch refused := h.admit(r, call); {
	case refused != nil:
		return refused
	case path == documentPath:
		return h.serveDocument(w, r)
	case misdirected != nil:
		return misdirected
	case r.Method != http.MethodPost:
		// Any page can make a browser send a GET, and even a readonly call activates its grain.
		w.Header().Set("Allow", http.MethodPost)
		return wrongMethod.because("every call is a POST")
	}
	return h.serveCall(w, r, call, method)
}

func (h *handler) serveDocument(w http.ResponseWriter, r *http.Request) *failure {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		return wrongMethod.because("the document is fetched with GET")
	}
	sendJSON(w, http.StatusOK, h.document)
	return nil
}

func (h *handler) serveCall(w http.ResponseWriter, r *http.Request, call Call, method *jsoncall.Method) *failure {
	buf := buffers.Get().(*bytes.Buffer)
	defer func() {
		if buf.Reset(); buf.Cap() <= maxPooledBytes {
			buffers.Put(buf)
		}
	}()
	if f := h.readBody(w, r, buf); f != nil {
		return f
	}
	// With the body read, the server cancels the context if the client leaves.
	out, err := method.Call(r.Context(), h.origin, call.Grain.Key, buf.Bytes(), buf.Bytes()[:0])
	switch {
	case err != nil:
		return h.explain(r.Context(), call, err)
	case method.OneWay:
		w.WriteHeader(http.StatusAccepted)
	case method.Results.None():
		w.WriteHeader(http.StatusNoContent)
	default:
		out = append(out, '\n')
		sendJSON(w, http.StatusOK, out)
		*buf = *bytes.NewBuffer(out) // it may have grown
	}
	return nil
}

func (h *handler) readBody(w http.ResponseWriter, r *http.Request, buf *bytes.Buffer) *failure {
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return badRequest.because("the body must have no Content-Encoding")
	}
	var err error
	if r.ContentLength <= h.MaxBodyBytes && r.Body != nil {
		_, err = buf.ReadFrom(http.MaxBytesReader(w, r.Body, h.MaxBodyBytes))
	}
	limit := h.MaxBodyBytes
	over, isOver := errors.AsType[*http.MaxBytesError](err)
	if isOver {
		limit = over.Limit // a handler further out may have a lower one
	}
	switch {
	case isOver || r.ContentLength > limit:
		return tooLarge.because(fmt.Sprintf("the body is larger than the limit of %d bytes", limit))
	case err != nil:
		return badRequest.because("the body was cut short")
	}
	return nil
}

func sendJSON(w http.ResponseWriter, status int, body []byte) {
	values := []string{"application/json", "nosniff", strconv.Itoa(len(body))} // one allocation for all
	header := w.Header()
	header["Content-Type"], header["X-Content-Type-Options"], header["Content-Length"] = values[0:1:1], values[1:2:2], values[2:]
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has left
}
