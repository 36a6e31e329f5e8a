package clients

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/simcluster"
)

// ErrRefused is a tally's own error.
var ErrRefused = errors.New("refused")

//granary:grain
type Tally interface {
	Add(ctx context.Context, n int) (int, error)
	//granary:readonly
	GetState(ctx context.Context) (int, error)
	//granary:oneway
	Post(ctx context.Context, n int) error
	Where(ctx context.Context) (granary.SiloID, error)
	Other(ctx context.Context, key string) (TallyRef, error)
	Refuse(ctx context.Context) error
	Move(ctx context.Context, to granary.SiloID) error
	// Hang returns when its context ends, or after d.
	Hang(ctx context.Context, d time.Duration) error
	// Relay has the first of the keys relay the rest, through the test's client.
	Relay(ctx context.Context, keys []string) (metadata string, err error)
	Bulk(ctx context.Context, bytes int) ([]byte, error)
}

//granary:grain
type Worker interface {
	Where(ctx context.Context) (granary.SiloID, error)
}

var byTotal = granary.NewIndex[TallyRef]("total", "total", func(n *int) int { return *n })

// A world is what one test's grains share with it.
type world struct {
	*simcluster.Cluster
	client    *granary.Client
	cancelled atomic.Int64
}

type tally struct {
	*granary.Grain
	world *world
	total *granary.State[int]
}

func (w *world) grains() []granary.GrainType {
	return append(collections.Grains(),
		HostTally(func(g *granary.Grain, _ string) Tally { return &tally{g, w, granary.NewState[int](g, "total")} }, byTotal),
		HostWorker(func(g *granary.Grain, _ string) Worker { return &tally{Grain: g} }, granary.StatelessWorker(1)))
}

func (t *tally) Add(ctx context.Context, n int) (int, error) {
	t.total.Value += n
	return t.total.Value, t.total.Write(ctx)
}

func (t *tally) Post(ctx context.Context, n int) error {
	_, err := t.Add(ctx, n)
	return err
}

func (t *tally) GetState(context.Context) (int, error)         { return t.total.Value, nil }
func (t *tally) Where(context.Context) (granary.SiloID, error) { return t.Silo(), nil }
func (t *tally) Refuse(context.Context) error                  { return ErrRefused }

func (t *tally) Other(_ context.Context, key string) (TallyRef, error) {
	return GetTally(t.Grain, key), nil
}

func (t *tally) Move(ctx context.Context, to granary.SiloID) error { return t.Migrate(ctx, to) }
func (t *tally) Bulk(_ context.Context, bytes int) ([]byte, error) { return make([]byte, bytes), nil }

func (t *tally) Hang(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
		t.world.cancelled.Add(1)
	}
	return ctx.Err()
}

func (t *tally) Relay(ctx context.Context, keys []string) (string, error) {
	if len(keys) == 0 {
		return granary.Metadata(ctx, "user"), nil
	}
	return GetTally(t.world.client, keys[0]).Relay(ctx, keys[1:])
}

// run gives fn a cluster and a client of it.
func run(t *testing.T, config simcluster.Config, fn func(*testing.T, *world)) {
	t.Helper()
	w := new(world)
	config.Grains = w.grains()
	simcluster.Run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		w.Cluster, w.client = c, c.Connect()
		fn(t, w)
	})
}

// on returns a tally that is active on the given silo.
func (w *world) on(t *testing.T, s *granary.Silo, key string) TallyRef {
	t.Helper()
	ref := GetTally(w.client, key)
	want(t, must(ref.Where(granary.PlaceOn(t.Context(), s.ID()))), s.ID())
	return ref
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("got %v, want %v", got, wanted)
	}
}

// fails checks that err has each cause, which is an error or a text, and at most
// one outcome.
func fails(t *testing.T, err error, causes ...any) {
	t.Helper()
	if err == nil || errors.Is(err, granary.ErrNotRun) && errors.Is(err, granary.ErrUnknownOutcome) {
		t.Fatalf("error = %v, want %q", err, causes)
	}
	for _, cause := range causes {
		target, _ := cause.(error)
		if text, isText := cause.(string); isText && !strings.Contains(err.Error(), text) || !isText && !errors.Is(err, target) {
			t.Fatalf("error = %v, want the cause %q", err, cause)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func async(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
