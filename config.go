package granary

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/authority"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/store"
)

// Config describes a silo or, in part, a client: see [Connect]. Only Store is required.
type Config struct {
	// Store holds the cluster's state and membership. Whoever can read it can join
	// the cluster and call any grain, unless Certificates is set.
	Store store.Store

	// Grains are the types that this silo hosts, each from its generated Host
	// function. A silo can call types that it does not host.
	Grains []GrainType

	// Cluster names the cluster within its store: two names share no data. The
	// default is "default".
	Cluster string

	// Listen is the host:port on which other silos reach this one. The default is
	// a free port on loopback, which serves a cluster on one machine.
	Listen string

	// Advertise is the host or host:port that other silos dial, if that is not
	// Listen. When Listen is a wildcard, the default is this machine's first
	// network address.
	Advertise string

	// Labels describe this silo to placement, such as "zone": "eu-1". A silo hosts
	// only those of Grains whose [RequireLabels] it meets.
	Labels map[string]string

	// Certificates supplies this silo's certificate and the roots that peers'
	// certificates must chain to. It is called for every new connection, so it can
	// rotate them. By default the cluster runs an authority of its own.
	Certificates func() (*tls.Certificate, *x509.CertPool, error)

	// Limits bound the calls that wait on this silo.
	Limits Limits

	// StuckTimeout is how long after its deadline a method, hook or timer may stay
	// open before its activation is discarded. The default is two minutes.
	StuckTimeout time.Duration

	// Incoming filters run around each method of this silo's grains, under the
	// turn. Outgoing filters run around each call that is made from this silo. The
	// first of a list is the outermost.
	Incoming, Outgoing []Filter

	// Logger receives warnings and errors, and a few lines at Info, such as the end of
	// an outage. The default is [slog.Default].
	Logger *slog.Logger

	// TracerProvider and MeterProvider receive OpenTelemetry spans and metrics. Nil
	// means none, at no cost; for the global ones, pass otel.GetTracerProvider() and
	// otel.GetMeterProvider(). A caller's trace reaches its callee either way.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// TraceUserData puts grain keys, reminder names and error messages in spans.
	// They are left out by default, since they often identify people. Metrics never
	// have them.
	TraceUserData bool
}

// Limits bound the work that waits on a silo. A call past one fails at once with
// [ErrOverloaded] and [ErrNotRun]. Zero means the default.
type Limits struct {
	// GrainCalls and GrainBytes bound the calls that wait for one grain, and their
	// arguments. The defaults are 10,000 and 64 MiB. GrainCalls also bounds the
	// requests that one activation has open.
	GrainCalls, GrainBytes int
	// SiloCalls and SiloBytes bound the same over all the silo's grains. The
	// defaults are 200,000 and 512 MiB. The last eighth of each is kept for grains
	// that have no other call waiting.
	SiloCalls, SiloBytes int
	// Depth bounds a chain of calls that wait for one another. The default is 256.
	Depth int
}

func (c Config) withDefaults() Config {
	c.Cluster = cmp.Or(strings.TrimSpace(c.Cluster), "default")
	c.Listen = cmp.Or(strings.TrimSpace(c.Listen), "127.0.0.1:0")
	c.Advertise = strings.TrimSpace(c.Advertise)
	c.StuckTimeout = cmp.Or(c.StuckTimeout, 2*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Limits = Limits{
		GrainCalls: cmp.Or(c.Limits.GrainCalls, 10_000), GrainBytes: cmp.Or(c.Limits.GrainBytes, 64<<20),
		SiloCalls: cmp.Or(c.Limits.SiloCalls, 200_000), SiloBytes: cmp.Or(c.Limits.SiloBytes, 512<<20),
		Depth: cmp.Or(c.Limits.Depth, 256),
	}
	return c
}

// settings checks c, and reports all its mistakes together.
func (c Config) settings() (silo.Config, error) {
	var mistakes []error
	check := func(field string, err error) {
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("invalid Config.%s: %w", field, err))
		}
	}
	s := silo.Config{
		Store: c.Store, Cluster: c.Cluster, Listen: c.Listen, Advertise: c.Advertise, Labels: maps.Clone(c.Labels),
		Limits: scheduler.Limits(c.Limits), StuckTimeout: c.StuckTimeout, Logger: c.Logger,
	}
	check("Store", checkStore(c.Store))
	check("Cluster", ident.CheckName(c.Cluster))
	check("Listen", checkListen(c.Listen))
	check("Advertise", checkAdvertise(c.Advertise))
	check("StuckTimeout", checkPositive(c.StuckTimeout))
	check("Limits.GrainCalls", checkPositive(c.Limits.GrainCalls))
	check("Limits.GrainBytes", checkPositive(c.Limits.GrainBytes))
	check("Limits.SiloCalls", checkPositive(c.Limits.SiloCalls))
	check("Limits.SiloBytes", checkPositive(c.Limits.SiloBytes))
	check("Limits.Depth", checkPositive(c.Limits.Depth))
	if c.Limits.Depth >= math.MaxUint16 {
		check("Limits.Depth", fmt.Errorf("it must be below %d", math.MaxUint16))
	}
	if isNilPointer(c.TracerProvider) {
		check("TracerProvider", errNilProvider)
		c.TracerProvider = nil
	}
	if isNilPointer(c.MeterProvider) {
		check("MeterProvider", errNilProvider)
		c.MeterProvider = nil
	}
	var err error
	s.Incoming, err = compose(c.Incoming)
	check("Incoming", err)
	s.Telemetry, err = telemetry.New(telemetry.Config{Tracers: c.TracerProvider, Meters: c.MeterProvider, UserData: c.TraceUserData})
	check("MeterProvider", err)
	s.Outgoing, err = compose(reported(c.Outgoing, s.Telemetry))
	check("Outgoing", err)
	s.Hostings, err = hostings(c.Grains)
	check("Grains", err)
	check("Labels", checkLabels(c.Labels))
	s.Hostings = slices.DeleteFunc(s.Hostings, func(h *router.Hosting) bool { return !hasLabels(c.Labels, h.Labels) })
	if c.Certificates != nil {
		_, _, err = c.Certificates()
		check("Certificates", err)
		s.TLS = authority.Own(c.Certificates)
	}
	return s, errors.Join(mistakes...)
}

// clientSettings is settings for a client, with defaults filled in.
func (c Config) clientSettings() (silo.Config, error) {
	var mistakes []error
	refuse := func(field string, set bool, why string) {
		if set {
			mistakes = append(mistakes, fmt.Errorf("invalid Config.%s: a client %s; leave it out, or use Start", field, why))
		}
	}
	const hostless, portless = "hosts no grains", "listens on no port"
	refuse("Grains", len(c.Grains) > 0, hostless)
	refuse("Listen", c.Listen != "", portless)
	refuse("Advertise", c.Advertise != "", portless)
	refuse("Labels", len(c.Labels) > 0, hostless)
	refuse("StuckTimeout", c.StuckTimeout != 0, hostless)
	refuse("Incoming", len(c.Incoming) > 0, hostless)
	refuse("Limits.GrainCalls", c.Limits.GrainCalls != 0, hostless)
	refuse("Limits.GrainBytes", c.Limits.GrainBytes != 0, hostless)
	refuse("Limits.SiloCalls", c.Limits.SiloCalls != 0, hostless)
	refuse("Limits.SiloBytes", c.Limits.SiloBytes != 0, hostless)
	s, err := Config{
		Store: c.Store, Cluster: c.Cluster, Certificates: c.Certificates, Outgoing: c.Outgoing, Logger: c.Logger,
		TracerProvider: c.TracerProvider, MeterProvider: c.MeterProvider, TraceUserData: c.TraceUserData,
		Limits: Limits{Depth: c.Limits.Depth},
	}.withDefaults().settings()
	return s, errors.Join(append(mistakes, err)...)
}

var errNilProvider = errors.New("it holds a nil pointer; leave it out to have none")
