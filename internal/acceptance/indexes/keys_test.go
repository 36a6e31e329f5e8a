package indexes

import (
	"slices"
	"testing"

	"github.com/granary/granary/granarytest"
)

func TestEachKeyHasItsOwnEntries(t *testing.T) {
	exact := []string{"", "\x00", " a", "007", "7", "A", "a", "a\x00", "a/b", "\xfe", "\xff"} // in order
	granarytest.Run(t, granarytest.Config{Silos: 1, Grains: build(byFlag)}, func(t *testing.T, c *granarytest.Cluster) {
		for _, key := range exact {
			check(t, GetItem(c.Silo(0), key).Set(t.Context(), Data{Flag: true}))
		}
		if got := all(t, byFlag, c.Silo(0)); !slices.Equal(got, exact) {
			t.Fatalf("the index lists %q, want %q", got, exact)
		}
	})
}
