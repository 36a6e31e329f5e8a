package years

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

func TestUpgradeMayShuffleUniqueValues(t *testing.T) {
	before := granary.NewIndex[PurseRef]("purse", "amount", func(d *Dollars) int64 { return d.Amount }, granary.Unique())
	after := granary.NewIndex[PurseRef]("purse", "amount", func(c *Cents) int64 { return c.Amount }, granary.Unique())
	for want, upgrade := range map[string]func(int64) int64{
		"[Purse/d Purse/a Purse/b Purse/c]": func(n int64) int64 { return n%4 + 1 },
		"[Purse/d Purse/c Purse/b Purse/a]": func(n int64) int64 { return 5 - n },
		"":                                  func(int64) int64 { return 4 }, // true duplicates
	} {
		run(t, build[Dollars](before), func(t *testing.T, c *simcluster.Cluster) {
			for i, key := range []string{"a", "b", "c", "d"} {
				must(t, GetPurse(c.Silo(0), key).Add(t.Context(), int64(i+1)))
			}
			shuffle := granary.Upgrade("purse", 1, func(d Dollars) (Cents, error) { return Cents{upgrade(d.Amount)}, nil })
			page, err := after.List(t.Context(), replace(c, c.Silo(0), build[Cents](after, shuffle)), "", 10)
			if got := fmt.Sprint(page.Content); want == "" {
				mustSay(t, err, "incomplete", "duplicate value")
			} else if got != want || err != nil {
				t.Fatalf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

func TestValueHeldInAnOldShapeIsNoDuplicate(t *testing.T) {
	before := granary.NewIndex[PurseRef]("purse", "amount", func(d *Dollars) int64 { return d.Amount }, granary.Unique())
	after := granary.NewIndex[PurseRef]("purse", "amount", func(c *Cents) int64 { return c.Amount }, granary.Unique())
	run(t, build[Dollars](before), func(t *testing.T, c *simcluster.Cluster) {
		must(t, GetPurse(c.Silo(0), "a").Add(t.Context(), 5))
		s := c.Add(build[Cents](after, toCents))
		add := func(key string) error { return GetPurse(s, key).Add(granary.PlaceOn(t.Context(), s.ID()), 5) }
		if err := add("b"); !errors.Is(err, granary.ErrIndexIncomplete) || errors.Is(err, granary.ErrDuplicate) {
			t.Fatalf("5 cents beside 5 dollars: %v", err)
		}
		c.Stop(c.Silo(0))
		time.Sleep(time.Minute)
		must(t, add("b"))
		if err := add("c"); !errors.Is(err, granary.ErrDuplicate) {
			t.Fatalf("5 cents twice: %v", err)
		}
	})
}
