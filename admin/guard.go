package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/granary/granary/internal/hostname"
	"github.com/granary/granary/internal/ident"
)

// contentPolicy lets a page load only the dashboard's own files. Trusted types,
// with no policy to make any, turn every way of parsing a string as HTML into an error.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A guard decides which requests reach the dashboard.
type guard struct {
	hosts     []string
	readOnly  bool
	authorize func(*http.Request) *problem
}

// site guards everything, the pages included, which hold no data.
func (g guard) site(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		if host := hostname.Of(r.Host); !g.knows(host) {
			http.Error(w, fmt.Sprintf("The dashboard does not answer to the name %s. If that name is yours, add it to Hosts (or --host).",
				ident.Printable(host)), http.StatusMisdirectedRequest)
			return
		}
		if !strings.HasPrefix(r.URL.Path, "/") {
			r = r.Clone(r.Context()) // the prefix was stripped with its slash
			r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
		}
		next.ServeHTTP(w, r)
	})
}

// knows stops DNS rebinding, which needs a name that a stranger controls.
func (g guard) knows(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || host != "" && slices.Contains(g.hosts, host)
}

// data guards the API.
func (g guard) data(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p := g.check(r); p != nil {
			p.write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g guard) check(r *http.Request) *problem {
	asWrite := *r // reads are private too, and the check lets GET through
	asWrite.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&asWrite) != nil {
		return &problem{http.StatusForbidden, "forbidden", "the request comes from another site"}
	}
	if p := g.authorize(r); p != nil {
		return p
	}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	if g.readOnly {
		return &problem{http.StatusForbidden, "forbidden", "this dashboard is read-only"}
	}
	// No form can send this header, even from a browser that names no origin.
	if r.Header.Get(actionHeader) == "" {
		return &problem{http.StatusForbidden, "forbidden", "an action needs the header " + actionHeader}
	}
	return nil
}

const actionHeader = "Granary-Action"

func parseHosts(written []string) ([]string, error) {
	var hosts []string
	for _, host := range written {
		host = strings.TrimSpace(host)
		if hostname.Of(host) == "" || strings.ContainsAny(host, "/*@, ") {
			return nil, fmt.Errorf(`%s is not a host name, such as "ops.example.com"`, ident.Printable(host))
		}
		hosts = append(hosts, hostname.Of(host))
	}
	return hosts, nil
}
