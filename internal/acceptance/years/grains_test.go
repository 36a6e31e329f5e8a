package years

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
)

// The three shapes of a purse. Names alone would carry Amount from one to the next.
type (
	Dollars struct{ Amount int64 }
	Cents   struct{ Amount int64 }
	Money   struct {
		Amount   int64
		Currency string
	}
)

var (
	toCents = granary.Upgrade("purse", 1, func(d Dollars) (Cents, error) { return Cents{100 * d.Amount}, nil })
	toMoney = granary.Upgrade("purse", 2, func(c Cents) (Money, error) { return Money{c.Amount, "USD"}, nil })
)

//granary:grain
type Purse interface {
	// Add adds to the field Amount, and writes.
	Add(ctx context.Context, amount int64) error
	Show(ctx context.Context) (string, error)
	Clear(ctx context.Context) error
}

type purse[T any] struct{ state *granary.State[T] }

// build hosts purses whose state is a T.
func build[T any](options ...granary.HostOption) granary.GrainType {
	return HostPurse(func(g *granary.Grain, _ string) Purse { return purse[T]{granary.NewState[T](g, "purse")} }, options...)
}

func amountOf[T any](state *T) reflect.Value {
	return reflect.ValueOf(state).Elem().FieldByName("Amount")
}

func (p purse[T]) Add(ctx context.Context, amount int64) error {
	field := amountOf(&p.state.Value)
	field.SetInt(field.Int() + amount)
	return p.state.Write(ctx)
}

func (p purse[T]) Show(context.Context) (string, error) { return fmt.Sprint(p.state.Value), nil }

func (p purse[T]) Clear(ctx context.Context) error { return p.state.Clear(ctx) }

func run(t *testing.T, first granary.GrainType, fn func(*testing.T, *simcluster.Cluster)) {
	t.Helper()
	simcluster.Run(t, simcluster.Config{Grains: []granary.GrainType{first}}, fn)
}

// replace stops a silo and starts another build.
func replace(c *simcluster.Cluster, old *granary.Silo, next granary.GrainType) *granary.Silo {
	c.Stop(old)
	return c.Add(next)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want an error with %q", err, word)
		}
	}
}

func mustShow(t *testing.T, p PurseRef, want string) {
	t.Helper()
	if got, err := p.Show(t.Context()); got != want || err != nil {
		t.Fatalf("%v shows %q, %v; want %s", p, got, err, want)
	}
}

// stored returns the records of some areas, with their versions.
func stored(t *testing.T, s store.Store, areas ...keyspace.Area) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, area := range areas {
		records, err := s.Data().Scan(t.Context(), store.Prefix(area.Prefix("default"), 10_000))
		must(t, err)
		for _, r := range records {
			found[r.Key] = fmt.Sprintf("%d %x", r.Version, r.Value)
		}
	}
	return found
}

// untouched fails if fn changes a state's record.
func untouched(t *testing.T, c *simcluster.Cluster, fn func()) {
	t.Helper()
	before := stored(t, c.Store(), keyspace.States)
	fn()
	if after := stored(t, c.Store(), keyspace.States); len(before) == 0 || !maps.Equal(before, after) {
		t.Fatalf("the records went from %q to %q", before, after)
	}
}
