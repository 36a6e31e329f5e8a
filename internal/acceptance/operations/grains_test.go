package operations

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/simcluster"
)

//granary:grain
type Till interface {
	// Add stores the sum, and Total reads it from memory.
	Add(ctx context.Context, n int64) (int64, error)
	Total(ctx context.Context) (int64, error)
	// Work takes the given time, with the turn.
	Work(ctx context.Context, d time.Duration) error
	// Doze takes it without the turn.
	Doze(ctx context.Context, d time.Duration) error
	// Jam ignores its context until the test ends.
	Jam(ctx context.Context) error
	// JamLater has a timer do that.
	JamLater(ctx context.Context, d time.Duration) error
	Fail(ctx context.Context) error
	Panic(ctx context.Context) error
	// Relay calls each of the tills in turn, from the one before.
	Relay(ctx context.Context, keys []string) error
	// Leave deactivates the grain.
	Leave(ctx context.Context) error
	//granary:interleave
	Peek(ctx context.Context) error
}

// A Clerk is a stateless worker.
//
//granary:grain key=int64
type Clerk interface {
	Greet(ctx context.Context) error
}

type till struct {
	*granary.Grain
	total *granary.State[int64]
	over  <-chan struct{}
}

func (g *till) Add(ctx context.Context, n int64) (int64, error) {
	g.total.Value += n
	return g.total.Value, g.total.Write(ctx)
}

func (g *till) Total(context.Context) (int64, error)            { return g.total.Value, nil }
func (g *till) Doze(ctx context.Context, d time.Duration) error { return granary.Sleep(ctx, d) }
func (g *till) Panic(context.Context) error                     { panic("the drawer fell out") }
func (g *till) Peek(context.Context) error                      { return nil }

func (g *till) Fail(context.Context) error {
	return fmt.Errorf("no \x1b[31mreceipt: %w", errors.Join(fs.ErrNotExist, context.DeadlineExceeded))
}

func (g *till) Work(_ context.Context, d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (g *till) Jam(context.Context) error {
	<-g.over
	return nil
}

func (g *till) JamLater(_ context.Context, d time.Duration) error {
	g.After(d, g.Jam)
	return nil
}

func (g *till) Relay(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return GetTill(g.Grain, keys[0]).Relay(ctx, keys[1:])
}

func (g *till) Leave(context.Context) error {
	g.Deactivate()
	return nil
}

// tills hosts grains whose jams end with ctx.
func tills(ctx func() context.Context, options ...granary.HostOption) granary.GrainType {
	return HostTill(func(g *granary.Grain, _ string) Till {
		return &till{g, granary.NewState[int64](g, "total"), ctx().Done()}
	}, options...)
}

type clerk struct{}

func (clerk) Greet(context.Context) error { return nil }

func clerks() granary.GrainType {
	return HostClerk(func(*granary.Grain, int64) Clerk { return clerk{} }, granary.StatelessWorker(1))
}

// A world is a simulated cluster, with a client's admin API.
type world struct {
	*simcluster.Cluster
	t      *testing.T
	client *granary.Client
	api    *ops.API
}

func run(t *testing.T, silos int, test func(*testing.T, *world), options ...granary.HostOption) {
	t.Helper()
	w := new(world)
	grains := []granary.GrainType{tills(func() context.Context { return w.t.Context() }, options...), clerks()}
	simcluster.Run(t, simcluster.Config{Silos: silos, Grains: grains}, func(t *testing.T, c *simcluster.Cluster) {
		w.Cluster, w.t, w.client = c, t, c.Connect()
		w.api = must(ops.New(w.client))
		test(t, w)
	})
}

// on activates a till on a silo.
func (w *world) on(silo int, key string) TillRef {
	w.t.Helper()
	ref := GetTill(w.client, key)
	check(w.t, ref.Peek(granary.PlaceOn(w.t.Context(), w.Silo(silo).ID())))
	return ref
}

func tillID(key string) granary.GrainID { return granary.GrainID{Type: "Till", Key: key} }

// start runs a call beside the test.
func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantNear[T ~float64](t *testing.T, what string, got, want, within T) {
	t.Helper()
	if got < want-within || got > want+within {
		t.Fatalf("%s: got %v, want %v ± %v", what, got, want, within)
	}
}

func wantError(t *testing.T, err, class error, text string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %v with %q", err, class, text)
	}
}
