package silo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/balance"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/external"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/inspect"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/scheduler"
	"github.com/granary/granary/internal/transport"
)

// Services beside the router's. Silos of different builds share these numbers.
const (
	membershipService transport.Service = router.FirstFreeService + iota
	directoryService
	balanceService
	reminderService
	// InspectService answers the questions of package inspect.
	InspectService
)

// A life is a silo between joining its cluster and leaving it. An eviction ends
// one, and nothing that it held is used by the next.
type life struct {
	silo *Silo
	id   ident.SiloID
	// bound is the address that it listens on.
	bound string
	log   *slog.Logger

	journal   *persist.Journal
	members   *membership.Node
	scheduler *scheduler.Scheduler
	catalog   *catalog.Catalog
	directory *directory.Directory
	// externals adapt the directories that types have of their own.
	externals []*external.Registry
	balancer  *balance.Balancer
	indexes   *index.Keeper
	reminders *reminder.Service
	routes    *router.Life
	inspector *inspect.Service
	transport func() *transport.Node

	// view belongs to onView.
	view *membership.View
	// alive ends with the life.
	alive     context.Context
	end       context.CancelFunc
	tasks     sync.WaitGroup
	ended     sync.Once
	deadlocks inspect.Deadlocks
	// deadlockLogged is in Unix seconds.
	deadlockLogged atomic.Int64
}

// join begins a new life.
func (s *Silo) join(ctx context.Context, listen string) error {
	listener, err := s.env.Network.Listen(listen)
	if err != nil {
		return fmt.Errorf("Config.Listen: %w", err)
	}
	l := &life{silo: s, bound: listener.Addr().String(), view: new(membership.View)}
	l.alive, l.end = context.WithCancel(context.Background())
	l.id = ident.NewSiloID(advertised(l.bound, s.config.Advertise), rand.Uint64()>>16)
	l.log = s.config.Logger.With("silo", l.id)
	// The fence comes before the view: an eviction must find it there to delete.
	l.journal, err = persist.Open(ctx, persist.Config{Table: s.config.Store.Data(), Cluster: s.config.Cluster, Silo: l.id, Logger: l.log})
	if err != nil {
		l.end()
		return errors.Join(err, listener.Close())
	}
	l.wire(listener)
	if err = l.checkAdvertised(ctx); err == nil {
		err = l.members.Join(ctx)
	}
	// Of two silos that disagree, the later finds the earlier in its view.
	if err == nil {
		if err = s.router.CheckAgreement(l.members.View()); err == nil {
			err = l.indexes.Enter(ctx)
		}
		if err != nil {
			err = errors.Join(err, l.members.Leave(ctx))
		}
	}
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
		_ = l.journal.Close(cleanup) // at worst its fence stays behind, unused
		l.kill(err)
		if errors.Is(err, membership.ErrUnreachable) {
			err = fmt.Errorf("%w; this silo listens on %s and advertises %s: check Config.Listen and Config.Advertise", err, l.bound, l.id.Addr())
		}
		return err
	}
	l.catalog.Open()
	s.life.Store(l)
	l.routes.Begin()
	l.tasks.Go(func() { l.indexes.Tend(l.alive) })
	l.tasks.Go(func() { l.reminders.Run(l.alive) })
	return nil
}

// wire builds the parts and starts those that run on their own.
func (l *life) wire(listener net.Listener) {
	s, config := l.silo, &l.silo.config
	var handlers map[transport.Service]transport.Handler
	// A handler that runs before Start has returned waits here for the node.
	l.transport = sync.OnceValue(func() *transport.Node {
		return transport.Start(transport.Config{
			Self: l.id, Cluster: config.Cluster, Listener: listener, Network: s.env.Network, TLS: config.TLS, Handlers: handlers,
			View: func() uint64 { return l.members.View().Number }, SawView: l.members.Saw, Lost: l.members.Suspect, Logger: l.log,
		})
	})
	build := index.Build(s.router.Indexes())
	l.members = membership.New(membership.Config{
		Table: config.Store.Control(), Cluster: config.Cluster,
		Self: membership.Member{ID: l.id, Types: s.router.Manifest(), Labels: config.Labels, Build: build},
		Fence: func(ctx context.Context, id ident.SiloID) error {
			return persist.Fence(ctx, config.Store.Data(), config.Cluster, id)
		},
		Ask: l.askMember, OnView: l.onView, LockDir: s.env.LockDir, Logger: l.log,
	})
	l.directory = directory.New(directory.Config{
		Self: l.id, AtLeast: l.members.AtLeast, Ask: l.asker(directoryService), Logger: l.log,
		Claims: func(yield func(ident.GrainID, *directory.Claim) bool) { l.catalog.Claims()(yield) },
	})
	l.scheduler = scheduler.New(scheduler.Config{
		Lease: l.members.Lease(), Limits: config.Limits, Pool: &s.pool,
		OnDeadlock: l.onDeadlock,
	})
	l.balancer = &balance.Balancer{Config: balance.Config{
		Self: l.id, Members: l.members, Owner: l.directory.Owner, Ask: l.asker(balanceService),
	}}
	l.reminders = reminder.New(reminder.Config{
		Self: l.id, Journal: l.journal, View: l.members.View, Now: s.env.Now, Ask: l.asker(reminderService), Logger: l.log,
		Method: router.Remind.Name(), Hint: s.router.Hint,
	})
	l.catalog = catalog.New(catalog.Config{
		Self: l.id, Specs: s.router.Specs(l.registry), Scheduler: l.scheduler, Mover: l.balancer, Journal: l.journal,
		Reminders: l.reminders, StuckTimeout: config.StuckTimeout, Now: s.env.Now, Logger: l.log, Telemetry: config.Telemetry,
	})
	l.balancer.Catalog = l.catalog
	l.indexes = index.NewKeeper(index.Config{
		Self: l.id, Build: build, Types: s.router.Indexes(), Journal: l.journal, Members: l.members, Site: s.router.Site(), Logger: l.log,
	})
	l.routes = s.router.NewLife(router.Parts{
		Scheduler: l.scheduler, Catalog: l.catalog, Directory: l.directory, Members: l.members, Balancer: l.balancer, Transport: l.transport,
	})
	l.inspector = l.newInspector()
	handlers = l.routes.Handlers()
	handlers[InspectService] = transport.Answer(l.inspector.Serve)
	handlers[membershipService] = transport.Answer(l.members.Serve)
	handlers[directoryService] = transport.Answer(l.directory.Serve)
	handlers[balanceService] = transport.Answer(l.balancer.Serve)
	handlers[reminderService] = transport.Answer(l.reminders.Serve)
	l.transport()
	l.tasks.Go(l.catalog.Tend)
	l.tasks.Go(l.sweep)
	l.sweepStore()
	for _, h := range config.Hostings {
		if h.Rebalance {
			l.tasks.Go(func() { l.balancer.Rebalance(l.alive, l.catalog.Table(h.Name())) })
		}
	}
}

// onDeadlock logs a cycle, since the grain that hears of it may say nothing.
func (l *life) onDeadlock(cycle error) {
	total := l.silo.deadlocks.Add(1)
	l.deadlocks.Add(cycle)
	if now := time.Now().Unix(); l.deadlockLogged.Swap(now) != now {
		l.silo.pool.Go(gopool.Func(func() { l.log.Warn("a call was failed to break a deadlock", "error", cycle, "total", total) }))
	}
}

func (l *life) sweep() {
	const sweepsPerTrim = 50
	ticker := time.NewTicker(scheduler.SweepEvery)
	defer ticker.Stop()
	for n := 1; ; n++ {
		select {
		case <-l.alive.Done():
			return
		case <-ticker.C:
		}
		l.scheduler.Sweep()
		l.balancer.Sample()
		if n%sweepsPerTrim == 0 {
			l.silo.pool.Trim()
		}
	}
}

// checkAdvertised catches a wrong Advertise even in a silo that has no peer yet.
// Silence proves nothing: some networks do not lead a host back to itself.
func (l *life) checkAdvertised(ctx context.Context) error {
	if l.silo.config.Advertise == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var unknownHost *net.DNSError
	if _, err := l.transport().Conn(ctx, l.id); errors.Is(err, transport.ErrGone) || errors.As(err, &unknownHost) && unknownHost.IsNotFound {
		return fmt.Errorf("Config.Advertise: %s does not lead to this silo, which listens on %s (Config.Listen): %w", l.id.Addr(), l.bound, err)
	}
	return nil
}

func (l *life) askMember(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error) {
	answer, err := l.transport().Ask(ctx, to, membershipService, body)
	if errors.Is(err, transport.ErrGone) {
		err = fmt.Errorf("%w: %w", membership.ErrRefused, err)
	}
	return answer, err
}

// asker returns the way to a service of other silos.
func (l *life) asker(service transport.Service) func(context.Context, ident.SiloID, []byte) ([]byte, error) {
	return func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error) {
		return l.routes.Ask(ctx, to, service, body)
	}
}

// farewell is how long a silo that has left in good order may go on answering
// the calls that were on their way to it.
const farewell = 2 * time.Second

func (l *life) onView(v *membership.View) {
	l.directory.OnView(v)
	l.indexes.Wake(v)
	l.reminders.Wake()
	dropDeparted(l.transport(), l.view, v)
	l.view = v
}
