package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
)

//go:generate go tool granarygen

var granarySilos = &contender{
	name: "granary",
	note: "Default settings, on SQLite unless the row names another store, and a ref fetched for every call. " +
		"Only Granary uses TLS between processes, so no remote row is like for like.",
	runs:  func(*row) bool { return true },
	start: startGranary,
}

//granary:grain
type service interface {
	Count(ctx context.Context) (int64, error)
	Sum(ctx context.Context, items []item) (int64, error)
	Echo(ctx context.Context, payload []byte) ([]byte, error)
	Revise(ctx context.Context, o order) (order, error)
	//granary:oneway
	Notify(ctx context.Context) error
}

type serviceGrain struct{ counter }

func newService(*granary.Grain, string) service {
	g := new(serviceGrain)
	g.enlist()
	return g
}

func (g *serviceGrain) Count(context.Context) (int64, error) { return g.count(), nil }

func (g *serviceGrain) Sum(_ context.Context, items []item) (total int64, _ error) {
	g.count()
	for _, it := range items {
		total += int64(it.Number)
	}
	return total, nil
}

func (g *serviceGrain) Echo(_ context.Context, payload []byte) ([]byte, error) {
	g.count()
	if echoWork > 0 {
		for began := time.Now(); time.Since(began) < echoWork; { //nolint:revive // waiting busily is the work
		}
	}
	return payload, nil
}

// echoWork is that of this process's row.
var echoWork time.Duration

func (g *serviceGrain) Revise(_ context.Context, o order) (order, error) {
	g.count()
	return o, nil
}

func (g *serviceGrain) Notify(context.Context) error {
	g.count()
	return nil
}

//granary:grain
type document interface {
	Write(ctx context.Context, payload []byte) (int64, error)
	Writes(ctx context.Context) (int64, error)
}

type documentState struct {
	Writes  int64
	Payload []byte
}

var documentsByWrites = granary.NewIndex[documentRef]("document", "writes", func(s *documentState) int64 { return s.Writes })

type documentGrain struct {
	counter
	state *granary.State[documentState]
}

func newDocument(g *granary.Grain, _ string) document {
	d := &documentGrain{state: granary.NewState[documentState](g, "document")}
	d.enlist()
	return d
}

func (d *documentGrain) Write(ctx context.Context, payload []byte) (int64, error) {
	d.state.Value = documentState{Writes: d.count(), Payload: payload}
	return d.state.Value.Writes, d.state.Write(ctx)
}

func (d *documentGrain) Writes(context.Context) (int64, error) { return d.state.Value.Writes, nil }

func startGranary(s setup) (*node, error) {
	if s.overHTTP {
		return startGateway(s)
	}
	if s.types > 0 {
		return startGenerator(s)
	}
	if s.client && !s.serving {
		return startClient(s)
	}
	echoWork = s.work
	silo, stop, err := startSilo(s)
	if err != nil {
		return nil, err
	}
	if s.operation != nil {
		return startOperation(s, silo, stop)
	}
	stored := func() (int64, error) {
		if err := stop(); err != nil {
			return 0, err
		}
		return storedDocumentWrites(s)
	}
	return &node{call: granaryCall(s.row, silo), stored: stored, leaseHolds: func() bool { return leaseHolds(silo) }}, nil
}

func startClient(s setup) (*node, error) {
	db, err := s.openStore()
	if err != nil {
		return nil, err
	}
	client, err := granary.Connect(context.Background(), granary.Config{Store: db})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &node{call: granaryCall(s.row, client)}, nil
}

// leaseHolds asks with a context that has ended, so as not to wait for the checks that take a round trip.
func leaseHolds(silo *granary.Silo) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return slices.ContainsFunc(silo.Health(ctx).Checks, func(c granary.HealthCheck) bool { return c.Name == "lease" && c.OK })
}

func granaryCall(r *row, c granary.Caller) callFunc {
	if r.keyKind != nil {
		return r.keyKind.calls(r, c)
	}
	items := newItems()
	return map[method]callFunc{
		count: func(ctx context.Context, _ *caller, key string) (reply, error) {
			n, err := getService(c, key).Count(ctx)
			return reply{number: n}, err
		},
		sum: func(ctx context.Context, _ *caller, key string) (reply, error) {
			n, err := getService(c, key).Sum(ctx, items)
			return reply{number: n}, err
		},
		echo: func(ctx context.Context, from *caller, key string) (reply, error) {
			payload, err := getService(c, key).Echo(ctx, from.payload)
			return reply{payload: payload}, err
		},
		write: func(ctx context.Context, from *caller, key string) (reply, error) {
			n, err := getDocument(c, key).Write(ctx, from.payload)
			return reply{number: n}, err
		},
		revise: reviseCall(r, c),
		chain: func(ctx context.Context, _ *caller, key string) (reply, error) {
			n, err := getRelay(c, key).Pass(ctx, key)
			return reply{number: n}, err
		},
		fanOut: func(ctx context.Context, _ *caller, key string) (reply, error) {
			n, err := getRelay(c, key).FanOut(ctx)
			return reply{number: n}, err
		},
		notify: func(ctx context.Context, _ *caller, key string) (reply, error) {
			for range r.batch - 1 {
				if err := getService(c, key).Notify(ctx); err != nil {
					return reply{}, err
				}
			}
			n, err := getService(c, key).Count(ctx)
			return reply{number: n}, err
		},
	}[r.method]
}

func startSilo(s setup) (silo *granary.Silo, stop func() error, err error) {
	ctx := context.Background()
	db, err := s.openStore()
	if err != nil {
		return nil, nil, err
	}
	config := granary.Config{Store: db}
	s.observed.configure(&config)
	switch {
	case s.pool:
		config.Grains = []granary.GrainType{hostService(newService, granary.StatelessWorker(0))}
	case s.operation != nil:
		config.Grains = append(collections.Grains(), hostEntry(newEntry, entriesByValue),
			hostAccount(newAccount, accountsByOwner), hostAlarm(newAlarm), hostService(newService))
	case s.indexed:
		config.Grains = []granary.GrainType{hostDocument(newDocument, documentsByWrites)}
	case s.hosting() && s.keyKind != nil:
		config.Grains = []granary.GrainType{s.keyKind.host()}
	case s.hosting() && s.reentrant:
		config.Grains = []granary.GrainType{hostService(newService, granary.Reentrant())}
	case s.hosting():
		config.Grains = []granary.GrainType{hostService(newService), hostDocument(newDocument)}
	}
	if s.relayed() {
		config.Grains = append(config.Grains, hostRelay(relayTo(s.fanKeys())))
	}
	if silo, err = granary.Start(ctx, config); err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	s.observed.begin(silo)
	return silo, func() error { return errors.Join(silo.Stop(ctx), db.Close()) }, nil
}

// storedDocumentWrites asks a new silo, which knows only what the store holds.
func storedDocumentWrites(s setup) (total int64, err error) {
	silo, stop, err := startSilo(s)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	for _, key := range s.keys() {
		n, err := getDocument(silo, key).Writes(context.Background())
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
