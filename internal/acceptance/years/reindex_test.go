package years

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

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
			page, err := after.All(t.Context(), replace(c, c.Silo(0), build[Cents](after, shuffle)), "", 10)
			if got := fmt.Sprint(page.Content); want == "" {
				mustSay(t, err, "incomplete", "duplicate value")
			} else if got != want || err != nil {
				t.Fatalf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

func TestChangedIndexFunctionIsLogged(t *testing.T) {
	times := func(n int64, options ...granary.IndexOption) granary.GrainType {
		return build[Dollars](granary.NewIndex[PurseRef]("purse", "amount", func(d *Dollars) int64 { return n * d.Amount }, options...))
	}
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
	config := simcluster.Config{Grains: []granary.GrainType{times(1)}, Configure: func(c *granary.Config) { c.Logger = logger }}
	simcluster.Run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		s := c.Silo(0)
		must(t, GetPurse(s, "a").Add(t.Context(), 1))
		for i, next := range []granary.GrainType{times(1), times(2), times(2, granary.IndexVersion(2))} {
			s = replace(c, s, next)
			synctest.Wait()
			if logged := strings.Contains(log.String(), "new IndexVersion"); logged != (i == 1) {
				t.Fatalf("build %d logged %q", i, &log)
			}
			log.Reset()
		}
	})
}
