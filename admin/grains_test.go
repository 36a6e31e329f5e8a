package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/admin"
	"github.com/granary/granary/store"
)

//go:generate go tool granarygen

type Contents struct {
	Label  string
	Serial int64
}

//granary:grain
type Crate interface {
	Pack(ctx context.Context, contents Contents) error
	Remind(ctx context.Context, name string) error
	Where(ctx context.Context) (granary.SiloID, error)
	Fail(ctx context.Context) error
	Nap(ctx context.Context, d time.Duration) error
	// Jam ignores its context, and returns when the test ends.
	Jam(ctx context.Context) error
	// Ask calls the first of the crates, which asks the rest.
	Ask(ctx context.Context, crates []string) error
}

var byLabel = granary.NewIndex[CrateRef]("contents", "label", func(c *Contents) string { return c.Label })

type crate struct {
	grain    *granary.Grain
	contents *granary.State[Contents]
	released <-chan struct{}
}

func (c *crate) Pack(ctx context.Context, contents Contents) error {
	c.contents.Value = contents
	return c.contents.Write(ctx)
}

func (c *crate) Remind(ctx context.Context, name string) error {
	return c.grain.SetReminder(ctx, name, granary.Schedule{Every: time.Hour})
}

func (c *crate) OnReminder(context.Context, granary.Tick) error { return nil }

func (c *crate) Where(context.Context) (granary.SiloID, error) { return c.grain.Silo(), nil }

func (c *crate) Fail(context.Context) error { return errors.New("out of stock") }

func (c *crate) Nap(_ context.Context, d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (c *crate) Jam(context.Context) error {
	<-c.released
	return nil
}

func (c *crate) Ask(ctx context.Context, crates []string) error {
	if len(crates) == 0 {
		return nil
	}
	return GetCrate(c.grain, crates[0]).Ask(ctx, crates[1:])
}

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startSilo(t *testing.T, db store.Store) *granary.Silo {
	t.Helper()
	return startSiloAt(t, granary.Config{Store: db})
}

func startSiloAt(t *testing.T, cfg granary.Config) *granary.Silo {
	t.Helper()
	host := HostCrate(func(g *granary.Grain, _ string) Crate {
		return &crate{g, granary.NewState[Contents](g, "contents"), t.Context().Done()}
	}, byLabel)
	cfg.Grains, cfg.Logger = []granary.GrainType{host}, quiet
	silo := must(granary.Start(t.Context(), cfg))(t)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = silo.Stop(ctx) // some tests leave it without a store
	})
	return silo
}

func connect(t *testing.T, db store.Store) *granary.Client {
	t.Helper()
	client := must(granary.Connect(t.Context(), granary.Config{Store: db, Logger: quiet}))(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func serve(t *testing.T, c granary.Caller, cfg admin.Config) *admin.Server {
	t.Helper()
	server := must(admin.Serve(c, cfg))(t)
	t.Cleanup(func() { _ = server.Close() })
	return server
}
