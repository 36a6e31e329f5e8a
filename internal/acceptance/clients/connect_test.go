package clients

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

var discard = slog.New(slog.DiscardHandler)

// A countedStore counts the reads that pass, and fails its test at a write.
type countedStore struct {
	store.Store
	t    *testing.T
	gets *atomic.Int64
}

func readOnly(t *testing.T, s store.Store) countedStore { return countedStore{s, t, new(atomic.Int64)} }

func (s countedStore) Data() store.Table    { return countedTable{s.Store.Data(), s} }
func (s countedStore) Control() store.Table { return countedTable{s.Store.Control(), s} }

type countedTable struct {
	store.Table
	of countedStore
}

func (t countedTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	t.of.gets.Add(1)
	return t.Table.Get(ctx, keys...)
}

func (t countedTable) Commit(ctx context.Context, group store.Group) ([]bool, error) {
	t.of.t.Errorf("a client wrote %q", group.Batches[0][0].Key)
	return t.Table.Commit(ctx, group)
}

func onHost(t *testing.T, host *sim.Host) context.Context {
	return silo.WithEnvironment(t.Context(), silo.Environment{Network: host, Now: time.Now})
}

func TestSettingsOfASiloAreRefused(t *testing.T) {
	client, err := granary.Connect(t.Context(), granary.Config{
		Grains: new(world).grains(), Listen: ":4100", Advertise: "a", Labels: map[string]string{"a": "b"}, StuckTimeout: 1,
		Incoming: []granary.Filter{nil}, Limits: granary.Limits{GrainCalls: 1, GrainBytes: 1, SiloCalls: 1, SiloBytes: 1, Depth: -1},
		Cluster: "a b",
	})
	for _, field := range []string{
		"Store", "Cluster", "Grains", "Listen", "Advertise", "Labels", "StuckTimeout", "Incoming",
		"Limits.GrainCalls", "Limits.GrainBytes", "Limits.SiloCalls", "Limits.SiloBytes", "Limits.Depth",
	} {
		fails(t, err, "Config."+field+":")
	}
	fails(t, errOf(GetTally(client, "a").Add(t.Context(), 1)), granary.ErrNotRun, "the reference is zero")
	fails(t, errOf(granary.List[TallyRef](t.Context(), client, "", 1)), granary.ErrNotRun, "the caller is nil")
}

func TestMistypedClusterName(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		db := readOnly(t, memory.New())
		client := must(granary.Connect(onHost(t, sim.NewNetwork(1).Host("client")), granary.Config{Store: db, Cluster: "defualt"}))
		var calls []<-chan error
		for range 100 {
			time.Sleep(time.Millisecond)
			calls = append(calls, async(func() error { return errOf(GetTally(client, "a").Add(within(t, 5*time.Second), 1)) }))
		}
		for _, call := range calls {
			fails(t, <-call, granary.ErrNotRun, "no silo is up", "defualt", "Config.Cluster")
		}
		if gets := db.gets.Load(); gets > 60 {
			t.Errorf("calls that waited for 5 s read the store %d times", gets)
		}
		ok(t, client.Close())
	})
}

func TestStoreFailsOrCloses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		db := memory.New()
		path, ctx := sim.NewStore(db), onHost(t, sim.NewNetwork(1).Host("client"))
		config := granary.Config{Store: path, Logger: discard}
		path.Cut()
		fails(t, errOf(granary.Connect(ctx, config)), sim.ErrStoreFault)
		path.Heal()
		client := must(granary.Connect(ctx, config))
		ok(t, db.Close())
		fails(t, errOf(GetTally(client, "a").Add(t.Context(), 1)), granary.ErrNotRun, granary.ErrStopped, store.ErrClosed)
		ok(t, client.Close())
	})
}

// A client may be there before the authority, or after all its roots have expired.
func TestCertificatesRenewThemselves(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		db, network := memory.New(), sim.NewNetwork(1)
		connect := func() *granary.Client {
			return must(granary.Connect(onHost(t, network.Host("client")), granary.Config{Store: readOnly(t, db), Logger: discard}))
		}
		for round, idle := range []time.Duration{0, 2 * 24 * time.Hour, 31 * 24 * time.Hour, 400 * 24 * time.Hour} {
			time.Sleep(idle)
			early := connect() // it reads roots that have expired, or none
			s := must(granary.Start(onHost(t, network.Host("silo")), granary.Config{Store: db, Grains: new(world).grains()}))
			late := connect()
			want(t, must(GetTally(early, "a").Add(t.Context(), 1)), 2*round+1)
			want(t, must(GetTally(late, "a").Add(t.Context(), 1)), 2*round+2)
			ok(t, early.Close())
			ok(t, late.Close())
			ok(t, s.Stop(t.Context()))
		}
	})
}

func TestOnSocketsAndSQLite(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "test.db")
	silos, clients := must(sqlite.Open(ctx, path)), must(sqlite.Open(ctx, path))
	client := must(granary.Connect(ctx, granary.Config{Store: readOnly(t, clients)}))
	a := GetTally(client, "a")
	for round := range 2 {
		waiting := async(func() error { return errOf(a.Add(ctx, 1)) })
		config := granary.Config{Store: silos, Grains: new(world).grains()}
		first, second := must(granary.Start(ctx, config)), must(granary.Start(ctx, config))
		ok(t, <-waiting)
		for range 100 {
			ok(t, a.Post(ctx, 0))
			want(t, must(a.GetState(ctx)), round+1)
		}
		want(t, len(must(byTotal.Equal(ctx, client, round+1, "", 10)).Content), 1)
		ok(t, first.Stop(ctx))
		want(t, must(a.Where(ctx)), second.ID())
		ok(t, second.Stop(ctx))
	}
	ok(t, client.Close())
	ok(t, clients.Close())
	ok(t, silos.Close())
}
