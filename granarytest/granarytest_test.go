package granarytest_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

//granary:grain
type Account interface {
	Deposit(ctx context.Context, cents int64) (int64, error)
	//granary:readonly
	Where(ctx context.Context) (granary.SiloID, error)
	//granary:readonly
	Clock(ctx context.Context) (time.Time, error)
}

type account struct {
	grain   *granary.Grain
	balance *granary.State[int64]
}

func NewAccount(g *granary.Grain, _ string) Account {
	return &account{g, granary.NewState[int64](g, "balance")}
}

func (a *account) Deposit(ctx context.Context, cents int64) (int64, error) {
	a.balance.Value += cents
	return a.balance.Value, a.balance.Write(ctx)
}

func (a *account) Where(context.Context) (granary.SiloID, error) { return a.grain.Silo(), nil }
func (a *account) Clock(context.Context) (time.Time, error)      { return a.grain.Now(), nil }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func accounts(silos int) granarytest.Config {
	return granarytest.Config{Silos: silos, Grains: []granary.GrainType{HostAccount(NewAccount)}}
}

func wantOn(ctx context.Context, t *testing.T, ref AccountRef, want *granary.Silo) {
	t.Helper()
	if got, err := ref.Where(ctx); err != nil || got != want.ID() {
		t.Fatalf("%v is on %v, %v; want %v", ref, got, err, want.ID())
	}
}

func TestBalanceSurvivesACrash(t *testing.T) {
	config := granarytest.Config{Silos: 3, Grains: []granary.GrainType{HostAccount(NewAccount)}}
	granarytest.Run(t, config, func(t *testing.T, c *granarytest.Cluster) {
		ada := GetAccount(c.Silo(0), "ada")
		if _, err := ada.Deposit(granary.PlaceOn(t.Context(), c.Silo(1).ID()), 500); err != nil {
			t.Fatal(err)
		}

		c.Kill(c.Silo(1))
		time.Sleep(time.Minute) // virtual, so it takes a moment

		if balance, err := ada.Deposit(t.Context(), 1); err != nil || balance != 501 {
			t.Errorf("got %d, %v; want 501", balance, err)
		}
		if err := c.Audit(); err != nil {
			t.Error(err)
		}
	})
}

func TestExamplesInTheDocsAreTests(t *testing.T) {
	for example, file := range map[string]string{"crash-test": "granarytest_test.go", "fault-test": "faults_test.go"} {
		source, err := os.ReadFile(file)
		check(t, err)
		if !strings.Contains(strings.ReplaceAll(string(source), "\r", ""), block(t, "testing.md", example)) {
			t.Errorf("the %s in testing.md differs from the one in %s", example, file)
		}
	}
}

func TestGrainMovesFromAStoppedSiloToAnAddedOne(t *testing.T) {
	granarytest.Run(t, accounts(0), func(t *testing.T, c *granarytest.Cluster) {
		wantOn(t.Context(), t, GetAccount(c.Silo(0), "ada"), c.Silo(0))
		added := c.Add()
		c.Stop(c.Silo(0))
		wantOn(t.Context(), t, GetAccount(c.Silo(1), "ada"), added)
		if _, err := GetAccount(c.Silo(0), "ada").Where(t.Context()); !errors.Is(err, granary.ErrStopped) {
			t.Errorf("a call through the stopped silo gave %v, want ErrStopped", err)
		}
		check(t, c.Audit())
	})
}

func TestAddedSiloHostsOnlyTheGivenTypes(t *testing.T) {
	granarytest.Run(t, accounts(1), func(t *testing.T, c *granarytest.Cluster) {
		added := c.Add(HostFriend(func(g *granary.Grain, _ string) Friend { return friend{grain: g} }))
		wantOn(granary.PlaceOn(t.Context(), added.ID()), t, GetAccount(added, "ada"), c.Silo(0))
		check(t, GetFriend(c.Silo(0), "bob").Ask(t.Context(), nil))
	})
}

func TestIsolatedSiloLosesItsGrainsAndRejoins(t *testing.T) {
	granarytest.Run(t, accounts(2), func(t *testing.T, c *granarytest.Cluster) {
		cutOff, ada := c.Silo(1), GetAccount(c.Silo(0), "ada")
		firstID := cutOff.ID()
		wantOn(granary.PlaceOn(t.Context(), firstID), t, ada, cutOff)
		c.Isolate(cutOff)
		time.Sleep(time.Minute)
		wantOn(t.Context(), t, ada, c.Silo(0))
		c.Heal()
		time.Sleep(time.Minute)
		if cutOff.ID() == firstID {
			t.Error("the evicted silo kept its ID")
		}
		wantOn(t.Context(), t, GetAccount(cutOff, "ada"), c.Silo(0))
		check(t, c.Audit())
	})
}

func TestSleepMovesBothClocksAndAdvanceOnlyTheGrains(t *testing.T) {
	granarytest.Run(t, accounts(1), func(t *testing.T, c *granarytest.Cluster) {
		began := time.Now()
		time.Sleep(time.Minute)
		c.Advance(24 * time.Hour)
		now, err := GetAccount(c.Silo(0), "ada").Clock(t.Context())
		check(t, err)
		if grains, test := now.Sub(began), time.Since(began); grains != 24*time.Hour+time.Minute || test != time.Minute {
			t.Errorf("the grain's clock moved by %v and the test's by %v", grains, test)
		}
	})
}
