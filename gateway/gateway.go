// Package gateway serves chosen grain types as JSON over HTTP.
//
//	POST /Account/ada/Deposit   {"cents": 500}
//	GET  /openapi.json
//
// It needs only the packages of their interfaces, so it runs as well on a client as
// on a silo. It does not listen: give its handler to a server of your own.
package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/hostname"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/jsoncall"
	"github.com/granary/granary/internal/router"
)

// Config says what a gateway exposes, and to whom. Grains and Authorize are required.
type Config struct {
	// Grains lists what can be called. Nothing else can.
	Grains []Exposed
	// Authorize decides on each request before its body is read. [LocalOnly] and
	// [BearerToken] are ready-made.
	Authorize Authorizer
	// MaxBodyBytes bounds a request's body. The default is 1 MiB, and the most 16 MiB.
	MaxBodyBytes int64
	// Hosts are names, without ports, by which a loopback listener may be reached, as
	// through a proxy. Localhost and IP addresses always may. Any other name could be
	// a web page's own, made to resolve to this machine.
	Hosts []string
	// TrustedOrigins are sites, such as "https://app.example.com", whose pages may
	// make calls. The gateway adds no CORS headers for them.
	TrustedOrigins []string
	// RevealErrors sends callers the text of any error that a method returns. By default
	// they get it only for the exported errors of a grain's package and registered
	// ones, since another may quote a query or an address.
	RevealErrors bool
	// Title and Version head the OpenAPI document. The defaults are "Grains" and "1".
	Title, Version string
	// Logger gets the errors whose text callers do not. The default is [slog.Default].
	Logger *slog.Logger
}

// Exposed is a grain type for [Config.Grains].
type Exposed struct {
	iface   reflect.Type
	methods []string
}

// Expose lists the named methods of the grain interface G. With no names it lists
// every exported one, and so also those that G gains later.
func Expose[G any](methods ...string) Exposed {
	return Exposed{reflect.TypeFor[G](), slices.Clone(methods)}
}

type handler struct {
	Config
	origin      *router.Origin
	types       map[string]*grainType
	crossOrigin http.CrossOriginProtection
	document    []byte
}

// A grainType holds the exposed methods of one interface.
type grainType struct {
	name    string
	key     ident.KeyKind
	methods map[string]*jsoncall.Method
}

// New returns a handler that makes its calls through c, a silo or a client. To serve
// it below a prefix, wrap it in [http.StripPrefix].
func New(c granary.Caller, config Config) (http.Handler, error) {
	if _, err := router.ClusterOf(c); err != nil {
		return nil, fmt.Errorf("gateway: %w", err)
	}
	h := &handler{Config: config.withDefaults(), origin: router.OriginOf(c), types: map[string]*grainType{}}
	mistakes := []error{h.check()}
	for _, e := range config.Grains {
		mistakes = append(mistakes, h.add(e))
	}
	for _, origin := range config.TrustedOrigins {
		if err := h.crossOrigin.AddTrustedOrigin(strings.ToLower(strings.TrimSpace(origin))); err != nil {
			mistakes = append(mistakes, fmt.Errorf("Config.TrustedOrigins: %w", err))
		}
	}
	err := errors.Join(mistakes...)
	if err == nil {
		h.document, err = h.describe()
	}
	if err != nil {
		return nil, fmt.Errorf("gateway: %w", err)
	}
	return h, nil
}

func (c Config) withDefaults() Config {
	c.MaxBodyBytes, c.Logger = cmp.Or(c.MaxBodyBytes, 1<<20), cmp.Or(c.Logger, slog.Default())
	c.Title, c.Version = cmp.Or(c.Title, "Grains"), cmp.Or(c.Version, "1")
	c.Hosts = slices.Clone(c.Hosts)
	for i, host := range c.Hosts {
		c.Hosts[i] = hostname.Of(strings.TrimSpace(host))
	}
	return c
}

func (c Config) check() error {
	switch {
	case len(c.Grains) == 0:
		return errors.New("Config.Grains is empty; list grain types with gateway.Expose")
	case c.Authorize == nil:
		return errors.New("Config.Authorize is nil; give gateway.LocalOnly, gateway.BearerToken(token) or a function of your own")
	case c.MaxBodyBytes < 0 || c.MaxBodyBytes > codec.MaxBytes:
		return fmt.Errorf("Config.MaxBodyBytes is %d; it must be between 0 and %d", c.MaxBodyBytes, codec.MaxBytes)
	}
	return nil
}

func (h *handler) add(e Exposed) error {
	t := jsoncall.Lookup(e.iface)
	switch {
	case t == nil:
		return fmt.Errorf("%v is not a grain interface; give Expose one that is marked //granary:grain, and run go generate", e.iface)
	case h.types[t.Name] != nil:
		return fmt.Errorf("Config.Grains lists %s twice", t.Name)
	}
	g := &grainType{t.Name, t.Key, map[string]*jsoncall.Method{}}
	h.types[g.name] = g
	var mistakes []error
	var declared []string
	for _, m := range t.Methods() {
		declared = append(declared, m.Name)
		if slices.Contains(e.methods, m.Name) || len(e.methods) == 0 && token.IsExported(m.Name) {
			g.methods[m.Name], mistakes = m, append(mistakes, m.Plan())
		}
	}
	for _, name := range e.methods {
		if g.methods[name] == nil {
			mistakes = append(mistakes, fmt.Errorf("%s has no method %s", g.name, jsoncall.Suggest(name, declared)))
		}
	}
	return errors.Join(mistakes...)
}
