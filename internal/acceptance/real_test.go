package acceptance

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

// startReal starts a silo on real sockets, in real time.
func startReal(t testing.TB, config granary.Config) *granary.Silo {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	silo, err := granary.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := silo.Stop(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return silo
}

func TestNoGoroutineOutlivesStop(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "grains.db"))
	check(t, err)
	w := new(world)
	w.onActivate = func(_ context.Context, p *puppet) error {
		p.Every(time.Millisecond, func(ctx context.Context) error { return granary.Sleep(ctx, time.Millisecond) })
		return nil
	}
	config := granary.Config{Store: db, Grains: w.grains(setUp{workers: []granary.HostOption{granary.StatelessWorker(2)}})}
	a, b := startReal(t, config), startReal(t, config)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for i := range 40 {
		key := strconv.Itoa(i)
		check(t, GetPuppet(a, key).Tell(ctx, nothing), GetPuppet(b, key).Do(ctx, w.s(increment)), GetWorker(a, key).Do(ctx, nothing))
	}
	check(t, a.Stop(ctx), b.Stop(ctx), db.Close())
}

func TestStrangersAreTurnedAwayAndTheSiloGoesOn(t *testing.T) {
	w, db := new(world), memory.New()
	config := granary.Config{Store: db, Grains: w.grains(setUp{}), Logger: slog.New(slog.NewTextHandler(w, nil))}
	host := startReal(t, config)
	for _, wrap := range []func(net.Conn) net.Conn{
		func(c net.Conn) net.Conn { return c },
		func(c net.Conn) net.Conn { return tls.Client(c, &tls.Config{InsecureSkipVerify: true}) },
	} {
		raw, err := net.Dial("tcp", host.ID().Addr())
		check(t, err)
		conn := wrap(raw)
		_, _ = conn.Write([]byte("GET / HTTP/1.1\r\n\r\n")) // it may already be closed
		if answer, _ := io.ReadAll(conn); len(answer) > 16 {
			t.Fatalf("a stranger was told %q", answer)
		}
		_ = conn.Close()
	}
	check(t, GetPuppet(startReal(t, granary.Config{Store: db}), "p").Do(t.Context(), nothing))
	wantEqual(t, "the refusal is logged", strings.Contains(w.log(), "tls"), true)
}

func TestTwoClustersOfOneStoreShareNothing(t *testing.T) {
	w, db := new(world), memory.New()
	for _, cluster := range []string{"a", "a.b", "A"} {
		w.caller = startReal(t, granary.Config{Store: db, Cluster: cluster, Grains: w.grains(setUp{})})
		check(t, w.puppet("p").Do(t.Context(), w.s(increment)))
		wantEqual(t, "count in "+cluster, w.inspect(t, "p").n, 1)
	}
}

func TestInvalidConfigNamesTheSetting(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err, closed.Close())
	shelves := func(options ...granary.HostOption) []granary.GrainType {
		return []granary.GrainType{HostShelf(newShelf, options...)}
	}
	for want, config := range map[string]granary.Config{
		"Config.Store":                          {Store: (*memory.Store)(nil)},
		"Config.Cluster":                        {Cluster: "a/b"},
		"Config.Listen: address 4100":           {Listen: "4100"},
		"Config.Listen: listen":                 {Listen: taken.Addr().String()},
		"Config.Advertise: 0.0.0.0:1 is a wild": {Advertise: "0.0.0.0:1"},
		"Config.Advertise: http://":             {Advertise: "http://localhost"},
		"does not lead to this silo":            {Advertise: closed.Addr().String()},
		"Config.Limits.Depth":                   {Limits: granary.Limits{Depth: -1}},
		"Config.StuckTimeout":                   {StuckTimeout: -time.Second},
		"Config.Incoming: item 0 is nil":        {Incoming: []granary.Filter{nil}},
		"Config.Grains: item 0 is nil":          {Grains: []granary.GrainType{nil}},
		"two types are named Shelf":             {Grains: append(shelves(), shelves()...)},
		"Shelf: the constructor is nil":         {Grains: []granary.GrainType{HostShelf(nil)}},
		"Shelf: IdleTimeout":                    {Grains: shelves(granary.IdleTimeout(0))},
		"Shelf: StatelessWorker":                {Grains: shelves(granary.StatelessWorker(-1))},
	} {
		db := memory.New()
		if config.Store == nil {
			config.Store = db
		}
		_, err := granary.Start(t.Context(), config)
		wantError(t, err, want)
		left, err := db.Data().Scan(t.Context(), store.Range{Limit: 1})
		check(t, err)
		wantEqual(t, "records left by a failed start", len(left), 0)
	}
	_, err = granary.Start(t.Context(), granary.Config{Cluster: "?"})
	wantError(t, err, "Config.Store", "Config.Cluster")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err = granary.Start(ctx, granary.Config{Store: memory.New()}); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled start: %v", err)
	}
}
