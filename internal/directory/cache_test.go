package directory

import (
	"strings"
	"testing"

	"github.com/granary/granary/internal/ident"
)

func TestCacheForgetsOnlyTheStaleHint(t *testing.T) {
	c, id := NewCache(), grain(1)
	c.Put(id, siloID(0))
	c.current.Store(newGenerations(c.current.Load().young))
	c.Put(id, siloID(1))
	c.Forget(id, siloID(0))
	if silo, ok := c.Get(id); !ok || silo != siloID(1) {
		t.Errorf("Get = %v, %v; want the newer hint", silo, ok)
	}
	c.Forget(id, siloID(1))
	if silo, ok := c.Get(id); ok {
		t.Errorf("Get = %v after Forget", silo)
	}
}

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	c, busy, idle, silo := NewCache(), grain(-1), grain(-2), siloID(0)
	c.Put(busy, silo)
	c.Put(idle, silo)
	long := strings.Repeat("k", ident.MaxKeyBytes)
	for i := range 3 * generationKeyBytes / len(long) {
		c.Put(ident.GrainID{Type: long, Key: grain(i).Key}, silo)
		if _, ok := c.Get(busy); !ok {
			t.Fatal("a hint in use was dropped")
		}
	}
	g := c.current.Load()
	if _, kept := c.Get(idle); kept || (g.young.Size()+g.old.Size()-1)*len(long) > 2*generationKeyBytes {
		t.Errorf("%d and %d hints are kept; the idle one: %v", g.young.Size(), g.old.Size(), kept)
	}

	g.entries.Store(generationEntries - 1)
	if c.Put(idle, silo); c.current.Load() == g {
		t.Error("a generation outgrew its limit of entries")
	}
}

func TestCacheHitDoesNotAllocate(t *testing.T) {
	c, id := NewCache(), grain(1)
	c.Put(id, siloID(0))
	if allocs := testing.AllocsPerRun(100, func() { c.Get(id) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkCacheHit(b *testing.B) {
	c, ids := NewCache(), grains(1<<10)
	for _, id := range ids {
		c.Put(id, siloID(0))
	}
	for i := 0; b.Loop(); i++ {
		c.Get(ids[i%len(ids)])
	}
}
