// Package silo wires the parts of a silo together, starts and stops them in
// order, and rejoins the cluster after an eviction. It wires a client from some of
// the same parts.
package silo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/authority"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/external"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/telemetry"
	"github.com/granary/granary/store"
)

// Config is a silo's settings, checked and with defaults filled in.
type Config struct {
	Store              store.Store
	Hostings           []*router.Hosting
	Cluster            string
	Listen, Advertise  string
	Labels             map[string]string
	Limits             scheduler.Limits
	StuckTimeout       time.Duration
	Incoming, Outgoing router.Filter
	// TLS is nil for the cluster's own authority.
	TLS    *tls.Config
	Logger *slog.Logger
	// Telemetry may be nil.
	Telemetry *telemetry.Telemetry
}

// A Silo is a succession of lives, each with an ID of its own.
type Silo struct {
	config    Config
	env       Environment
	pool      gopool.Pool
	router    *router.Router
	authority *authority.Authority
	life      atomic.Pointer[life]
	deadlocks atomic.Int64
	evictions atomic.Int64
	draining  atomic.Bool
	prober    prober

	// retire ends the supervisor, which closes retired.
	retire  context.CancelFunc
	retired chan struct{}
	// abandoned says that the store was closed under the silo.
	abandoned atomic.Bool

	// unobserve takes the silo out of the metrics.
	unobserve func() error

	stopOnce sync.Once
	stopped  chan struct{}
}

// Start joins the cluster. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Silo, error) {
	config.Hostings = withHealthGrain(config.Hostings)
	s := &Silo{config: config, env: environmentOf(ctx), retired: make(chan struct{}), stopped: make(chan struct{})}
	directories, err := identifyDirectories(ctx, config)
	if err != nil {
		return nil, err
	}
	s.router = router.New(router.Config{
		Cluster: config.Cluster, Store: config.Store,
		Hostings: config.Hostings, Directories: directories, Incoming: config.Incoming, Outgoing: config.Outgoing,
		AlwaysEncode: s.env.AlwaysEncode, Pool: &s.pool, Logger: config.Logger, Telemetry: config.Telemetry,
	})
	s.config.Store = config.Telemetry.Store(config.Store)
	if config.TLS == nil {
		if s.authority, err = authority.Open(ctx, config.Store.Control(), config.Cluster, config.Logger); err != nil {
			return nil, err
		}
		s.config.TLS = s.authority.TLS()
	}
	if err := s.join(ctx, config.Listen); err != nil {
		s.release(ctx)
		return nil, err
	}
	var supervising context.Context
	supervising, s.retire = context.WithCancel(context.Background())
	go s.supervise(supervising)
	if s.unobserve, err = config.Telemetry.Observe(s.vitals); err != nil {
		return nil, errors.Join(fmt.Errorf("Config.MeterProvider: %w", err), s.Stop(ctx))
	}
	if s.env.Started != nil {
		s.env.Started(s)
	}
	return s, nil
}

func identifyDirectories(ctx context.Context, config Config) (map[string]uint64, error) {
	identities := map[string]uint64{}
	for _, h := range config.Hostings {
		if h.Directory == nil {
			continue
		}
		identity, err := external.Identify(ctx, h.Directory, config.Cluster)
		if err != nil {
			return nil, fmt.Errorf("the directory of %s: %w", h.Name(), err)
		}
		identities[h.Name()] = identity
	}
	return identities, nil
}

// supervise gives the silo a new life whenever it is evicted, until its store is
// closed.
func (s *Silo) supervise(ctx context.Context) {
	defer close(s.retired)
	for {
		l := s.life.Load()
		select {
		case <-ctx.Done():
			return
		case <-l.members.Evicted():
		}
		if l.members.StoreClosed() {
			s.abandon(l)
			return
		}
		s.evictions.Add(1)
		l.log.Warn("this silo was evicted; it drops its grains and rejoins")
		l.kill(scheduler.ErrLeaseOver)
		// It keeps its port if it can, for firewalls and for Advertise.
		listen := l.bound
		for delay := 100 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
			err := s.join(ctx, listen)
			if err == nil {
				if s.draining.Load() {
					_ = s.Drain(ctx) // what is left leaves as it finishes
				}
				break
			}
			if errors.Is(err, store.ErrClosed) {
				s.abandon(l)
				return
			}
			if !pause.For(ctx, delay) {
				return
			}
			l.log.Warn("this silo failed to rejoin, and keeps trying", "error", err)
			listen = s.config.Listen
		}
	}
}

// abandon ends the last life of a silo whose store was closed under it.
func (s *Silo) abandon(l *life) {
	s.abandoned.Store(true)
	l.log.Error("the store was closed before this silo was stopped; it drops its grains and fails every call")
	s.router.Stop(done())
	l.kill(fault.ErrStopped)
}

var errAbandoned = fmt.Errorf("the store was closed before the silo was stopped; call Stop first (%w)", store.ErrClosed)

// Drain hands the silo's grains to the others, in this life and any later one.
func (s *Silo) Drain(ctx context.Context) error {
	s.draining.Store(true)
	l := s.life.Load()
	work, cancel := l.workContext(ctx)
	defer cancel()
	announced, unfinished := l.drain(work)
	if errors.Is(announced, membership.ErrLeaseEnded) {
		announced = nil // a life that is over has no grains
	}
	if err := errors.Join(announced, unfinished); err != nil {
		return fmt.Errorf("granary: drain silo %v: %w", l.id, err)
	}
	return nil
}

// Stop hands the silo's grains to the others and leaves the cluster. Later calls
// wait for the first, and report nothing of their own.
func (s *Silo) Stop(ctx context.Context) error {
	return s.end(ctx, func(l *life) error { return l.stop(ctx) })
}

// Kill ends the silo as a crash would: no hook runs and nobody is told.
func (s *Silo) Kill() {
	_ = s.end(done(), func(*life) error { return nil })
}

func (s *Silo) end(ctx context.Context, gracefully func(*life) error) error {
	first := false
	s.stopOnce.Do(func() { first = true })
	if !first {
		select {
		case <-s.stopped:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(s.stopped)
	s.retire()
	<-s.retired
	l := s.life.Load()
	err := gracefully(l)
	if !s.abandoned.Load() && l.members.StoreClosed() {
		s.abandon(l)
	}
	if s.abandoned.Load() {
		err = errAbandoned
	}
	s.router.Stop(done())
	l.kill(fault.ErrStopped)
	s.release(ctx)
	if err != nil {
		return fmt.Errorf("granary: stop silo %v: %w", l.id, err)
	}
	return nil
}

// release ends what the silo's lives share.
func (s *Silo) release(ctx context.Context) {
	if s.unobserve != nil {
		_ = s.unobserve() // at worst a stopped silo's last figures stay
	}
	if s.authority != nil {
		s.authority.Close()
	}
	// What is still running by then is a stuck method, which may never return.
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	s.pool.Close(ctx)
}

func done() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// Running reports whether the silo has yet to finish stopping.
func (s *Silo) Running() bool {
	select {
	case <-s.stopped:
		return false
	default:
		return true
	}
}

// Retired is closed once the silo has begun to stop, or its store was closed.
func (s *Silo) Retired() <-chan struct{} { return s.retired }

// ID returns the ID of the present life.
func (s *Silo) ID() ident.SiloID { return s.life.Load().id }

// Router returns the router, which serves every life.
func (s *Silo) Router() *router.Router { return s.router }

// Catalog returns the activations of the present life.
func (s *Silo) Catalog() *catalog.Catalog { return s.life.Load().catalog }

// Deadlocks counts the cycles that were broken here.
func (s *Silo) Deadlocks() int64 { return s.deadlocks.Load() }
