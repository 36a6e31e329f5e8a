package years

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/acceptance/newbuild"
	"github.com/granary/granary/internal/acceptance/oldbuild"
	"github.com/granary/granary/internal/simcluster"
)

func TestUpgradesChainAndRunOnce(t *testing.T) {
	run(t, build[Dollars](), func(t *testing.T, c *simcluster.Cluster) {
		ctx, s := t.Context(), c.Silo(0)
		must(t, GetPurse(s, "zero").Add(ctx, 1))
		must(t, GetPurse(s, "one").Add(ctx, 2))
		s = replace(c, s, build[Cents](toCents))
		must(t, GetPurse(s, "one").Add(ctx, 5))
		must(t, GetPurse(s, "born").Add(ctx, 7))
		untouched(t, c, func() {
			s = replace(c, s, build[Money](toMoney, toCents))
			mustShow(t, GetPurse(s, "zero"), "{100 USD}")
			mustShow(t, GetPurse(s, "one"), "{205 USD}")
			mustShow(t, GetPurse(s, "born"), "{7 USD}")
			mustShow(t, GetPurse(s, "absent"), "{0 }")

			s = replace(c, s, build[Money](toMoney)) // the first upgrade is retired too early
			mustShow(t, GetPurse(s, "one"), "{205 USD}")
			mustSay(t, GetPurse(s, "zero").Add(ctx, 1), "Purse/zero", "purse", "no upgrade to shape 1")
		})
	})
}

func TestRollbackErasesNothing(t *testing.T) {
	run(t, build[Dollars](), func(t *testing.T, c *simcluster.Cluster) {
		ctx, s := t.Context(), c.Silo(0)
		must(t, GetPurse(s, "read").Add(ctx, 1))
		must(t, GetPurse(s, "written").Add(ctx, 2))
		s = replace(c, s, build[Cents](toCents))
		mustShow(t, GetPurse(s, "read"), "{100}")
		must(t, GetPurse(s, "written").Add(ctx, 1))
		untouched(t, c, func() {
			s = replace(c, s, build[Dollars]())
			mustShow(t, GetPurse(s, "read"), "{1}")
			for _, err := range []error{GetPurse(s, "written").Add(ctx, 1), GetPurse(s, "written").Clear(ctx)} {
				mustSay(t, err, "Purse/written", "state purse", "newer build", "shape 1")
				if !errors.Is(err, granary.ErrNotRun) {
					t.Errorf("%v is not ErrNotRun", err)
				}
			}
		})
		mustShow(t, GetPurse(replace(c, s, build[Cents](toCents)), "written"), "{201}")
	})
}

func TestRollingUpgradeFailsNoCall(t *testing.T) {
	run(t, build[Cents](toCents), func(t *testing.T, c *simcluster.Cluster) {
		ctx := t.Context()
		const grains = 30
		for i := range grains {
			must(t, GetPurse(c.Silo(0), fmt.Sprint(i)).Add(ctx, 1))
		}
		old := []*granary.Silo{replace(c, c.Silo(0), build[Dollars]()), c.Add(build[Dollars]())}
		c.Add(build[Money](toCents, toMoney))
		for i := range grains {
			p := GetPurse(old[i%2], fmt.Sprint(i))
			must(t, p.Add(granary.PlaceOn(ctx, old[0].ID()), 1))
			mustShow(t, p, "{2 USD}")
		}
		must(t, c.Audit())
	})
}

// The grain has a shape that only one silo knows, and the call a method that only the other has.
func TestCallThatNoBuildCanServeFailsAlone(t *testing.T) {
	type details = struct{ Name string }
	reshaped := oldbuild.HostProfile(oldbuild.New, granary.Upgrade("details", 1, func(d details) (details, error) { return d, nil }))
	run(t, reshaped, func(t *testing.T, c *simcluster.Cluster) {
		rename := func() {
			_, err := oldbuild.GetProfile(c.Silo(0), "a").Rename(t.Context(), "name")
			must(t, err)
		}
		rename()
		s := c.Add(newbuild.HostProfile(newbuild.New))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var wg sync.WaitGroup
		var err error
		wg.Go(func() { _, err = newbuild.GetProfile(s, "a").Details(ctx) })
		for ctx.Err() == nil {
			rename()
			time.Sleep(20 * time.Millisecond)
		}
		if wg.Wait(); !errors.Is(err, granary.ErrNotRun) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestWhatCannotBeUpgradedIsLeftAlone(t *testing.T) {
	type retyped struct{ Amount, Currency int64 }
	type dropping struct {
		Amount int64
		_      struct{} `granary:"Currency,drop"`
	}
	failing := func(fn func() error) granary.GrainType {
		return build[Cents](granary.Upgrade("purse", 3, func(Money) (Cents, error) { return Cents{}, fn() }))
	}
	run(t, build[Dollars](), func(t *testing.T, c *simcluster.Cluster) {
		ctx, s := t.Context(), c.Silo(0)
		must(t, GetPurse(s, "a").Add(ctx, 1))
		s = replace(c, s, build[Money](toCents, toMoney))
		must(t, GetPurse(s, "a").Add(ctx, 1))
		for _, test := range []struct {
			build granary.GrainType
			say   string
			is    error
		}{
			{failing(func() error { return io.EOF }), "upgrade to shape 3 failed", io.EOF},
			{failing(func() error { panic("oops") }), "oops", granary.ErrPanic},
			{build[Cents](granary.Upgrade("purse", 3, func(c Cents) (Cents, error) { return c, nil })), "field Currency", granary.ErrNotRun},
			{build[Cents](granary.Upgrade("purse", 3, func(retyped) (Cents, error) { return Cents{}, nil })), "retyped.Currency", granary.ErrNotRun},
			{build[retyped](granary.Upgrade("purse", 2, func(Cents) (retyped, error) { return retyped{}, nil })), "retyped.Currency", granary.ErrNotRun},
			{build[Cents](toCents, toMoney), "returns years.Money and not years.Cents", granary.ErrNotRun},
			{build[Money](toMoney, granary.Upgrade("pures", 1, func(m Money) (Money, error) { return m, nil })), `"pures"`, granary.ErrNotRun},
		} {
			untouched(t, c, func() {
				s = replace(c, s, test.build)
				err := GetPurse(s, "a").Add(ctx, 1)
				if mustSay(t, err, "Purse/a", test.say); !errors.Is(err, test.is) {
					t.Errorf("%v is not %v", err, test.is)
				}
			})
		}
		s = replace(c, s, build[Cents](granary.Upgrade("purse", 3, func(d dropping) (Cents, error) { return Cents{d.Amount}, nil })))
		mustShow(t, GetPurse(s, "a"), "{101}")
	})
}

func TestStartRefusesAChainThatDoesNotFit(t *testing.T) {
	same := func(m Money) (Money, error) { return m, nil }
	run(t, build[Dollars](), func(t *testing.T, c *simcluster.Cluster) {
		for say, options := range map[string][]granary.HostOption{
			"returns years.Cents, but the one to shape 2 takes years.Money": {toCents, granary.Upgrade("purse", 2, same)},
			"upgrade to shape 2 is missing":                                 {toCents, granary.Upgrade("purse", 3, same)},
			"two upgrades lead to shape 1":                                  {toCents, toCents},
			"from 1 to 255":                                                 {granary.Upgrade("purse", 0, same)},
			"function is nil":                                               {granary.Upgrade[Money, Money]("purse", 1, nil)},
			"name is empty":                                                 {granary.Upgrade("", 1, same)},
			"chan":                                                          {granary.Upgrade("purse", 1, func(struct{ C chan int }) (Money, error) { return Money{}, nil })},
			"stateless worker":                                              {toCents, granary.StatelessWorker(1)},
			"index amount of Purse does not fit":                            {byAmount[Dollars](), toCents},
		} {
			_, err := c.Start("", build[Money](options...))
			mustSay(t, err, "Purse", say)
		}
	})
}

// byAmount is one index in every build. It leaves out amounts of 300 and more.
func byAmount[T any]() *granary.Index[PurseRef, int64] {
	return granary.NewMultiIndex[PurseRef]("purse", "amount", func(state *T) []int64 {
		if n := amountOf(state).Int(); n < 300 {
			return []int64{n}
		}
		return nil
	})
}

func TestIndexesFollowTheShape(t *testing.T) {
	dollars, cents := byAmount[Dollars](), byAmount[Cents]()
	run(t, build[Dollars](dollars), func(t *testing.T, c *simcluster.Cluster) {
		ctx, old := t.Context(), c.Silo(0)
		expect := func(s *granary.Silo, from, before int64, want string) {
			t.Helper()
			page, err := cents.Range(ctx, s, from, before, "", 10)
			if got := fmt.Sprint(page.Content); got != want || err != nil {
				t.Fatalf("from %d before %d: got %s, %v; want %s", from, before, got, err, want)
			}
		}
		for i, key := range []string{"a", "b", "c"} {
			must(t, GetPurse(old, key).Add(ctx, int64(i+1)))
		}
		expect(old, 0, 10, "[Purse/a Purse/b Purse/c]")

		s := c.Add(build[Cents](cents, toCents))
		_, err := cents.List(ctx, s, "", 10)
		mustSay(t, err, "incomplete", "different upgrades")
		c.Stop(old)
		expect(s, 0, 10, "[]")
		expect(s, 100, 1000, "[Purse/a Purse/b]")

		// Filling has changed no shape, so a rollback finds dollars.
		s = replace(c, s, build[Dollars](dollars))
		expect(s, 0, 10, "[Purse/a Purse/b Purse/c]")
		expect(s, 100, 1000, "[]")

		// A grain that loaded before the filler took its last entry can still write.
		must(t, GetPurse(s, "e").Add(ctx, 5))
		holdup := c.Add(build[Dollars](dollars))
		next := replace(c, s, build[Cents](toCents, cents))
		_, err = GetPurse(next, "e").Show(granary.PlaceOn(ctx, next.ID()))
		must(t, err)
		c.Stop(holdup)
		expect(next, 0, 1000, "[Purse/a Purse/b]")
		must(t, GetPurse(next, "e").Add(ctx, -499))
		expect(next, 0, 10, "[Purse/e]")

		_, err = dollars.List(ctx, replace(c, next, build[Dollars](dollars)), "", 10)
		mustSay(t, err, "incomplete", "Purse/e", "newer build")
	})
}
