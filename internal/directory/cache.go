package directory

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/granary/granary/internal/ident"
)

// A cache holds two generations, each within these limits.
const (
	generationEntries  = 1 << 19
	generationKeyBytes = 32 << 20
)

// A Cache remembers where grains were last found. Its answers are hints: a
// wrong one costs a forward.
//
// Hints enter a young generation. When that is full it becomes the old one,
// and the old one is dropped, except for hints that were used meanwhile. So a
// hit on a busy grain takes no lock and writes nothing, and there is no
// goroutine to stop.
type Cache struct {
	current atomic.Pointer[generations]
}

type generations struct {
	young, old *xsync.Map[ident.GrainID, ident.SiloID]
	// Forgotten hints still count, as their room in the map remains.
	entries, keyBytes atomic.Int64
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	c := new(Cache)
	c.current.Store(newGenerations(xsync.NewMap[ident.GrainID, ident.SiloID]()))
	return c
}

func newGenerations(old *xsync.Map[ident.GrainID, ident.SiloID]) *generations {
	return &generations{young: xsync.NewMap[ident.GrainID, ident.SiloID](), old: old}
}

// Get returns the hint for a grain. It may name a silo that has died.
func (c *Cache) Get(id ident.GrainID) (ident.SiloID, bool) {
	g := c.current.Load()
	if silo, ok := g.young.Load(id); ok {
		return silo, true
	}
	silo, ok := g.old.Load(id)
	if !ok {
		return silo, false
	}
	silo, present := g.young.LoadOrStore(id, silo)
	if !present {
		c.admit(g, id)
	}
	return silo, true
}

// Put records where a grain was found.
func (c *Cache) Put(id ident.GrainID, silo ident.SiloID) {
	g := c.current.Load()
	if _, present := g.young.LoadAndStore(id, silo); !present {
		c.admit(g, id)
	}
}

// admit accounts for a hint that is new to the young generation.
func (c *Cache) admit(g *generations, id ident.GrainID) {
	g.old.Delete(id)
	entries, keyBytes := g.entries.Add(1), g.keyBytes.Add(int64(len(id.Type)+len(id.Key)))
	if entries >= generationEntries || keyBytes >= generationKeyBytes {
		c.current.CompareAndSwap(g, newGenerations(g.young))
	}
}

// Forget drops the hint for a grain if it still names stale.
func (c *Cache) Forget(id ident.GrainID, stale ident.SiloID) {
	drop := func(silo ident.SiloID, present bool) (ident.SiloID, xsync.ComputeOp) {
		if present && silo == stale {
			return silo, xsync.DeleteOp
		}
		return silo, xsync.CancelOp
	}
	g := c.current.Load()
	g.old.Compute(id, drop)
	g.young.Compute(id, drop)
}
