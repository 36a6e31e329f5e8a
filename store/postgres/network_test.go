package postgres

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

// proxied returns a store behind a proxy, and the server's own URL. Its pool has
// one connection and does not ping, so that the proxy sees only what a test does.
func proxied(t *testing.T) (*Store, *testserver.Proxy, string) {
	t.Helper()
	url := newSchema(t)
	proxy := testserver.NewProxy(t, url)
	config, err := parse(proxy.URL() + "&pool_max_conns=1")
	must(t, err)
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	data, err := newPool(config)
	must(t, err)
	s, err := open(t.Context(), data, nil)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s, proxy, url
}

func TestACommitIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	s, proxy, url := proxied(t)
	for way, g := range fenced("a") {
		run(t, url, resetRows)
		for _, want := range []bool{true, false} {
			before := proxy.RoundTrips()
			applied, err := s.Data().Commit(t.Context(), g)
			must(t, err)
			if trips := proxy.RoundTrips() - before; trips != 1 || applied[0] != want {
				t.Errorf("%s: applied %v in %d round trips, want %v in 1", way, applied[0], trips, want)
			}
		}
	}
}

func TestALostReplyIsAnErrorAndNotARepeat(t *testing.T) {
	t.Parallel()
	s, proxy, _ := proxied(t)
	op := put("lost reply", store.Absent)
	proxy.CutReply(op.Key)
	applied, err := store.Apply(t.Context(), s.Data(), op)
	if err == nil || errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrInvalid) || errors.Is(err, store.ErrGuard) {
		t.Fatalf("got %v, %v; want an error that leaves the outcome open", applied, err)
	}
	if versionOf(t, s.Data(), op.Key) != op.Version {
		t.Fatal("the write is not there")
	}
}

func TestAFrozenClientHoldsNoLock(t *testing.T) {
	t.Parallel()
	// The message that runs a statement. Only the one that ends the request follows.
	const execute = "E\x00\x00\x00\x09\x00\x00\x00\x00\x00"
	for way, g := range fenced("a") {
		s, proxy, url := proxied(t)
		run(t, url, resetRows)
		evictor := mustOpen(t, url).Data()
		proxy.StallRequest(execute)
		frozen := make(chan error, 1)
		go func() {
			_, err := s.Data().Commit(t.Context(), g)
			frozen <- err
		}()
		eventually(t, way+" has ended without its client", func() bool { return versionOf(t, evictor, "m") != 1 })
		_, err := store.Apply(patient(t), evictor, store.Op{Kind: store.Delete, Key: "a", If: store.Any})
		must(t, err)

		must(t, s.Close())
		if err := <-frozen; !errors.Is(err, errInterrupted) || errors.Is(err, store.ErrClosed) {
			t.Fatalf("a commit that landed, and was cut short by Close, returned %v", err)
		}
	}
}

func TestSilentConnectionsAreReplaced(t *testing.T) {
	t.Parallel()
	s, proxy, _ := proxied(t)
	for _, operation := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := s.Data().Get(ctx, "k"); return err },
		func(ctx context.Context) error { _, err := s.Data().Scan(ctx, store.Range{Limit: 1}); return err },
		func(ctx context.Context) error { _, err := store.Apply(ctx, s.Data(), put("k", store.Any)); return err },
	} {
		must(t, operation(patient(t)))
		proxy.Silence()
		if err := operation(impatient(t)); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want context.DeadlineExceeded", err)
		}
		if n := s.data.pool.conns.Stat().TotalConns(); n != 0 {
			t.Fatalf("%d dead connections keep their place in the pool", n)
		}
	}
	set(t, s.Data(), "k")
}
