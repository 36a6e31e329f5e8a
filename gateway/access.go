package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/hostname"
	"github.com/granary/granary/internal/ident"
)

// A Call is what a request asks for. It is zero for the OpenAPI document, and for a
// path that names nothing, so that strangers cannot tell what is exposed.
type Call struct {
	Grain  granary.GrainID
	Method string
	// ReadOnly is set if the method has the directive readonly.
	ReadOnly bool
}

// An Authorizer returns nil to let a request go on. An error that matches
// [ErrUnauthenticated] is answered with status 401, and any other with 403. Its text
// is not sent.
type Authorizer func(r *http.Request, call Call) error

// ErrUnauthenticated means that a request lacks valid credentials.
var ErrUnauthenticated = errors.New("the request lacks valid credentials")

var errNotLocal = errors.New("only programs on the gateway's own machine may call it")

// LocalOnly admits every program on this machine, and nothing that says it was
// forwarded. Do not use it behind a proxy, whose requests may all look local.
func LocalOnly(r *http.Request, _ Call) error {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !from.Addr().IsLoopback() {
		return errNotLocal
	}
	for _, name := range [...]string{"Forwarded", "Via", "X-Forwarded-For", "X-Real-Ip"} {
		if _, forwarded := r.Header[name]; forwarded {
			return errNotLocal
		}
	}
	return nil
}

// BearerToken admits requests with the header "Authorization: Bearer token". An empty
// token, as from a variable that was never set, admits nobody.
func BearerToken(token string) Authorizer {
	// Comparing digests hides the token's length too.
	want := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return func(r *http.Request, _ Call) error {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		given = strings.TrimSpace(given)
		got := sha256.Sum256([]byte(given))
		if given == "" || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return ErrUnauthenticated
		}
		return nil
	}
}

// admit says why a request may not make the call, if so.
func (h *handler) admit(r *http.Request, call Call) *failure {
	if h.crossOrigin.Check(r) != nil {
		return forbidden.because("a page of another site may not make calls; see Config.TrustedOrigins")
	}
	if h.mayBeRebound(r) {
		return forbidden.because("the host name " + ident.Printable(r.Host) + " is not this gateway's; see Config.Hosts")
	}
	switch err := h.Authorize(r, call); {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnauthenticated):
		return unauthenticated.because(ErrUnauthenticated.Error())
	case errors.Is(err, errNotLocal):
		return forbidden.because(errNotLocal.Error())
	default:
		h.Logger.DebugContext(r.Context(), "gateway request refused", "grain", call.Grain, "method", call.Method, "error", err)
		return forbidden.because("the request is not allowed")
	}
}

// mayBeRebound reports whether r came over loopback under a name that anyone's DNS
// could point there. A browser takes such a request for its page's own origin.
func (h *handler) mayBeRebound(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if local == nil || !local.IP.IsLoopback() {
		return false
	}
	name := hostname.Of(r.Host)
	if name == "localhost" || strings.HasSuffix(name, ".localhost") || slices.Contains(h.Hosts, name) {
		return false
	}
	_, err := netip.ParseAddr(name)
	return err != nil
}
