package admin

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/hostname"
)

// Config describes a dashboard on a port of its own. The zero value is safe.
type Config struct {
	// Listen is the host:port to serve on. The default is a free port on loopback.
	// Any address beyond loopback needs TLS or AllowPlainHTTP.
	Listen string

	// Token is the secret that opens the dashboard: 16 to 256 ASCII characters with
	// no spaces. The default is a random one, which lasts as long as the server.
	Token string

	// TLS serves HTTPS with this configuration's certificate.
	TLS *tls.Config

	// AllowPlainHTTP lets the token and users' data cross the network unencrypted.
	// It suits a port that only a TLS proxy or a tunnel can reach.
	AllowPlainHTTP bool

	// Hosts are the names by which browsers reach the server, as in [Mount]. The
	// host of Listen is included.
	Hosts []string

	// ReadOnly refuses every action, and hides the buttons.
	ReadOnly bool
}

// ErrPlainHTTP is why [Serve] refuses an address beyond loopback without TLS.
var ErrPlainHTTP = errors.New("the token and users' data would cross the network unencrypted")

// A Server is a running dashboard.
type Server struct {
	http    *http.Server
	address url.URL
	token   func() string // a function, so that printing the struct shows no secret
	done    chan struct{}
}

// Serve starts the dashboard of c's cluster, where c is a silo or a client, and
// returns once it listens. Close it before c.
func Serve(c granary.Caller, cfg Config) (*Server, error) {
	token := cmp.Or(strings.TrimSpace(cfg.Token), rand.Text())
	if err := checkToken(token); err != nil {
		return nil, fmt.Errorf("invalid Config.Token: %w", err)
	}
	hosts, err := parseHosts(cfg.Hosts)
	if err != nil {
		return nil, fmt.Errorf("invalid Config.Hosts: %w", err)
	}
	if t := cfg.TLS; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return nil, errors.New("invalid Config.TLS: it has no certificate")
	}
	host, address, err := cfg.resolve()
	if err != nil {
		return nil, fmt.Errorf("invalid Config.Listen: %w", err)
	}
	handler, err := newHandler(c, guard{hosts: append(hosts, hostname.Of(host)), readOnly: cfg.ReadOnly, authorize: requireToken(token)})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("starting the dashboard: %w", err)
	}

	if host == "" || address.IP.IsUnspecified() {
		host = append(hosts, "localhost")[0]
	}
	s := &Server{
		http: &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * actionTimeout, WriteTimeout: 2 * actionTimeout,
			IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		},
		address: url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), Path: "/"},
		token:   func() string { return token },
		done:    make(chan struct{}),
	}
	if cfg.TLS != nil {
		s.address.Scheme, listener = "https", tls.NewListener(listener, cfg.TLS.Clone())
	}
	go func() {
		defer close(s.done)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the dashboard stopped", "address", s.String(), "error", err)
		}
	}()
	return s, nil
}

// resolve returns Listen's host as written, and the address to bind. Names are
// resolved here, once, so that the address that is checked is the one bound.
func (c Config) resolve() (string, *net.TCPAddr, error) {
	listen := cmp.Or(strings.TrimSpace(c.Listen), "127.0.0.1:0")
	host, _, err := net.SplitHostPort(listen)
	if err != nil {
		return "", nil, fmt.Errorf(`%w; write host:port, such as "127.0.0.1:8700"`, err)
	}
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return "", nil, err
	}
	if !address.IP.IsLoopback() && c.TLS == nil && !c.AllowPlainHTTP {
		return "", nil, fmt.Errorf("%q is not loopback, so %w; listen on 127.0.0.1, or set TLS or AllowPlainHTTP", listen, ErrPlainHTTP)
	}
	return host, address, nil
}

// URL returns the address to open. It holds the token, after a "#" so that
// browsers send it to no server: show it to the operator, and keep it out of logs.
func (s *Server) URL() string { return s.String() + "#token=" + url.QueryEscape(s.token()) }

// String returns the address without the token.
func (s *Server) String() string { return s.address.String() }

// Close stops the server, and ends the requests in progress.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.done
	return err
}
