package simcluster

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// SeedVariable is the environment variable that sets the seed.
const SeedVariable = "GRANARY_SEED"

// ChooseSeed returns the seed that [SeedVariable] asks for, or else fallback.
func ChooseSeed(t *testing.T, fallback uint64) uint64 {
	t.Helper()
	text := os.Getenv(SeedVariable)
	if text == "" {
		return fallback
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil || seed == 0 {
		t.Fatalf("granarytest: %s is %q; it must be a whole number from 1", SeedVariable, text)
	}
	return seed
}

// Seed also has a failure of the test print the seed.
func (c *Cluster) Seed() uint64 {
	c.seedMatters.Store(true)
	return c.config.Seed
}

func (c *Cluster) reportSeed() {
	if c.t.Failed() && c.seedMatters.Load() {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(c.t.Name()), "/", "$/^") + "$"
		c.t.Logf("granarytest: the seed was %d; to try it again: %s=%[1]d go test -count=20 -run '%[3]s'",
			c.config.Seed, SeedVariable, strings.ReplaceAll(pattern, "'", "."))
	}
}
