package gateway

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/jsoncall"
)

const (
	documentPath = "openapi.json"
	pathForms    = "call /TYPE/KEY/METHOD with the key percent-encoded, or /TYPE/METHOD?key=KEY"
)

// sentPath returns the path as it was sent, without its first slash. URL.EscapedPath
// would turn %2F into a slash whenever some other character was sent unescaped.
func sentPath(u *url.URL) string {
	path := u.RawPath
	if decoded, err := url.PathUnescape(path); path == "" || err == nil && decoded != u.Path {
		path = u.EscapedPath() // a handler further out may have changed Path alone
	}
	return strings.TrimPrefix(path, "/")
}

// resolve finds what a path and a query name. Proxies, browsers and http.ServeMux
// remove a segment that is empty, "." or "..", so the key can stand in the query.
func (h *handler) resolve(path, query string) (Call, *jsoncall.Method, *failure) {
	var segments [3]string
	count := 0
	for segment := range strings.SplitSeq(path, "/") {
		if count == len(segments) {
			return Call{}, nil, notFound.because("the path has too many parts; " + pathForms)
		}
		var err error
		if segments[count], err = url.PathUnescape(segment); err != nil {
			return Call{}, nil, badRequest.because("in the path: " + err.Error())
		}
		count++
	}
	if count == 1 {
		return Call{}, nil, notFound.because(pathForms + "; /" + documentPath + " lists them")
	}
	g := h.types[segments[0]]
	if g == nil {
		return Call{}, nil, notFound.because("there is no grain type " + jsoncall.Suggest(segments[0], slices.Collect(maps.Keys(h.types))))
	}
	name := segments[count-1]
	m := g.methods[name]
	if m == nil {
		return Call{}, nil, notFound.because(g.name + " has no method " + jsoncall.Suggest(name, slices.Collect(maps.Keys(g.methods))))
	}
	key, f := segments[1], (*failure)(nil)
	if count == 2 {
		key, f = keyIn(query)
	} else if query != "" {
		f = badRequest.because("a path with a key takes no query; parameters go in the body, and a ? in a key is written %3F")
	}
	if f != nil {
		return Call{}, nil, f
	}
	// An Authorizer sees only the one spelling of a key.
	if err := g.key.Check(key); err != nil {
		return Call{}, nil, badRequest.because(err.Error())
	}
	return Call{granary.GrainID{Type: g.name, Key: key}, m.Name, m.ReadOnly}, m, nil
}

func keyIn(query string) (string, *failure) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return "", badRequest.because("in the query: " + err.Error())
	}
	for name := range values {
		if name != "key" {
			return "", badRequest.because("the query has " + ident.Printable(name) + ", but takes only key; parameters go in the body")
		}
	}
	if len(values["key"]) != 1 {
		return "", badRequest.because("give one key: " + pathForms + `, which alone can hold "", "." and ".."`)
	}
	return values["key"][0], nil
}
