package collections

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bloom"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// A bloomWorld is a cluster with one host, whose store counts what it is given.
type bloomWorld struct {
	*simcluster.Cluster
	t            *testing.T
	host, caller *granary.Silo
	meter        *bloomMeter
}

type bloomMeter struct {
	store.Store
	store.Table
	commits, bytes atomic.Int64
	delay          time.Duration
}

func (m *bloomMeter) Data() store.Table { return m }

func (m *bloomMeter) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	time.Sleep(m.delay)
	m.commits.Add(1)
	for _, batch := range g.Batches {
		for _, op := range batch {
			m.bytes.Add(int64(len(op.Key) + len(op.Value)))
		}
	}
	return m.Table.Commit(ctx, g)
}

func inBloomWorld(t *testing.T, fn func(*testing.T, *bloomWorld)) {
	db := memory.New()
	meter := &bloomMeter{Store: db, Table: db.Data(), delay: time.Millisecond}
	config := simcluster.Config{Silos: 1, Grains: []granary.GrainType{bloomGrain()}, Store: meter, Seed: simcluster.ChooseSeed(t, 1)}
	simcluster.Run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		fn(t, &bloomWorld{c, t, c.Silo(0), c.Add([]granary.GrainType{}...), meter})
	})
}

func (w *bloomWorld) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *bloomWorld) fails(err error, want string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		w.t.Fatalf("got %v, want %q", err, want)
	}
}

// Kill has the type of Stop, so that replaceHost takes either.
func (w *bloomWorld) Kill(s *granary.Silo) { w.Cluster.Kill(s) }

func (w *bloomWorld) replaceHost(end func(*granary.Silo)) {
	old := w.host
	w.host = w.Add()
	end(old)
}

func (w *bloomWorld) records() []store.Record {
	w.t.Helper()
	records, err := w.Store().Data().Scan(w.t.Context(), store.Prefix(keyspace.Bloom.Prefix("default"), 10_000))
	w.ok(err)
	return records
}

func (w *bloomWorld) head() bloomHead {
	w.t.Helper()
	head, err := parseBloomHead(w.records()[0].Value)
	w.ok(err)
	return head
}

func expectInBloom[K granary.Key](w *bloomWorld, f *BloomFilter[K], want bool, keys ...K) {
	w.t.Helper()
	for _, key := range keys {
		if got, err := f.MayContain(w.t.Context(), key); got != want || err != nil {
			w.t.Fatalf("MayContain(%v) = %v, %v; want %v", key, got, err, want)
		}
	}
}

func bloomNumbers(from, count int64) (keys []int64) {
	for i := range count {
		keys = append(keys, from+i)
	}
	return keys
}

// At this rate a false positive is as good as impossible, so a map is the model.
func TestBloomFilterAgainstAMap(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(w.Seed(), 0))
		f := NewBloomFilter[int64](w.caller, "f", SegmentCapacity(900), FalsePositiveRate(1e-12))
		model := map[int64]bool{}
		for step := 1; step <= 1200; step++ {
			keys := bloomNumbers(random.Int64N(6000), 1)
			switch n := random.IntN(200); {
			case step%500 == 0:
				w.ok(f.Clear(ctx))
				clear(model)
				continue
			case n < 2:
				w.replaceHost(w.Stop)
			case n < 6: // in the middle of an add, which the runtime repeats
				added := make(chan error)
				keys = bloomNumbers(keys[0], 300)
				go func() { added <- f.AddAll(ctx, keys...) }()
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				w.replaceHost(w.Kill)
				w.ok(<-added)
				for _, key := range keys {
					model[key] = true
				}
			case n < 16:
				keys = append(bloomNumbers(keys[0], 200), bloomNumbers(keys[0], 200)...)
				fallthrough
			case n < 120:
				w.ok(f.AddAll(ctx, keys...))
				for _, key := range keys {
					model[key] = true
				}
			}
			expectInBloom(w, f, model[keys[0]], keys[0])
			if step%400 == 0 {
				w.replaceHost(w.Kill)
				for key := range int64(6300) {
					expectInBloom(w, f, model[key], key)
				}
				if h := w.head(); h.sealed*900+h.count != len(model) {
					t.Fatalf("%d keys have used the capacity of %d", len(model), h.sealed*900+h.count)
				}
			}
		}
	})
}

func TestBloomFilterKeepsWhatItAcknowledgedUnderFaults(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		f := NewBloomFilter[int64](w.caller, "f", SegmentCapacity(70))
		w.Shake(simcluster.Faults{StoreFaults: 0.15, NetworkDelay: time.Millisecond, LongestStall: 50 * time.Millisecond})
		var callers sync.WaitGroup
		acknowledged := make([][]int64, 16)
		for i := range acknowledged {
			callers.Go(func() {
				for _, key := range bloomNumbers(int64(i/2*100), 60) { // two callers for each key
					if f.Add(t.Context(), key) == nil {
						acknowledged[i] = append(acknowledged[i], key)
					}
				}
			})
		}
		callers.Wait()
		w.Heal()
		w.replaceHost(w.Kill)
		for _, keys := range acknowledged {
			if len(keys) == 0 {
				t.Fatal("a caller added nothing")
			}
			expectInBloom(w, f, true, keys...)
		}
	})
}

func TestBloomFilterWritesLittle(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		const adds = 1100 // enough to fold the log twice
		f := NewBloomFilter[int64](w.caller, "f")
		for key := range int64(adds) {
			w.ok(f.Add(t.Context(), key))
		}
		if each := w.meter.bytes.Load() / adds; each > 1000 || w.head().logs > adds-2*bloomLogRecords {
			t.Fatalf("%d bytes for each add, and a log of %d", each, w.head().logs)
		}
		w.replaceHost(w.Kill)
		expectInBloom(w, f, true, bloomNumbers(0, adds)...)

		before := w.meter.commits.Load()
		w.ok(f.AddAll(t.Context(), bloomNumbers(0, adds)...))
		if n := w.meter.commits.Load() - before; n != 0 {
			t.Fatalf("adding the same keys again took %d commits", n)
		}
		var callers sync.WaitGroup
		for _, key := range bloomNumbers(adds, 256) {
			callers.Go(func() {
				if err := f.Add(t.Context(), key); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if n := w.meter.commits.Load() - before; n > 4 {
			t.Fatalf("256 concurrent adds took %d commits", n)
		}
	})
}

func TestBloomFilterSearchesBeyondItsCache(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		for name, capacity := range map[string]int64{"several pages": 2000, "several windows": 1} {
			keys := bloomNumbers(0, max(3*capacity, bloomWindowPages+10))
			f := NewBloomFilter[int64](w.caller, name, SegmentCapacity(int(capacity)), FalsePositiveRate(1e-12))
			w.ok(f.AddAll(t.Context(), keys...))
			shape, err := f.spec.shape()
			w.ok(err)
			encoded, err := f.digests(append(keys, -1)...)
			w.ok(err)
			digests, err := parseDigests(encoded)
			w.ok(err)

			journal := router.OriginOf(w.caller).Journal()
			const room = 5000
			s := sealedSegments{journal: journal, keys: newBloomKeys(journal, name), shape: shape, room: room}
			absent, err := s.absent(t.Context(), len(keys)/int(capacity), digests)
			if err != nil || len(absent) != 1 || absent[0] != bloom.Hash([]byte("-1")) {
				t.Fatalf("%s: %d keys are absent: %v", name, len(absent), err)
			}
			held := 0
			for _, page := range s.cache {
				held += len(page) + bloomPageOverhead
			}
			if held == 0 || held > room {
				t.Fatalf("%s: the cache holds %d bytes", name, held)
			}
		}
	})
}

func checkBloomKind[K granary.Key](w *bloomWorld, name string, in, out K) {
	f := NewBloomFilter[K](w.caller, name)
	expectInBloom(w, f, false, in)
	w.ok(f.Add(w.t.Context(), in))
	expectInBloom(w, f, true, in)
	expectInBloom(w, f, false, out)
}

func TestBloomFilterTakesEveryKindOfKeyAndName(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		type numbered = granary.Compound[int64]
		type identified = granary.Compound[granary.UUID]
		long := strings.Repeat("\xff", 1024)
		checkBloomKind(w, "", "", "\x00")
		checkBloomKind(w, "h", int64(7), -7)
		checkBloomKind(w, "hh", granary.UUID{1}, granary.UUID{2})
		checkBloomKind(w, "\x00", numbered{ID: 1, Ext: "1"}, numbered{ID: 11})
		checkBloomKind(w, long, identified{Ext: long}, identified{})
		w.ok(NewBloomFilter[string](w.caller, "").Clear(t.Context()))
		if n := len(w.records()); n != 8 {
			t.Fatalf("the other four filters have %d records", n)
		}
	})
}

func TestBloomFilterRefusals(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		ctx := t.Context()
		err := NewBloomFilter[string](w.caller, "f").AddAll(ctx, "a", strings.Repeat("k", 1025))
		if w.fails(err, "limit is 1024"); !errors.Is(err, granary.ErrNotRun) || len(w.records()) > 0 {
			t.Fatalf("part of it ran: %v", err)
		}
		w.fails(NewBloomFilter[string](w.caller, "f", SegmentCapacity(0)).Add(ctx, "a"), "at least 1")
		w.fails(NewBloomFilter[string](w.caller, "f", FalsePositiveRate(1)).Clear(ctx), "to 0.5")
		w.fails(NewBloomFilter[string](w.caller, "f", BloomOption{}).Add(ctx, "a"), "zero")

		small, usual := NewBloomFilter[int64](w.caller, "f", SegmentCapacity(1)), NewBloomFilter[int64](w.caller, "f")
		w.ok(small.AddAll(ctx, bloomNumbers(0, 2*bloomLogRecords)...))
		w.replaceHost(w.Stop)
		err = usual.Add(ctx, 1)
		if w.fails(err, "stored with int64 keys, SegmentCapacity(1) "); !errors.Is(err, granary.ErrNotRun) {
			t.Fatalf("%v is not ErrNotRun", err)
		}
		_, err = NewBloomFilter[string](w.caller, "f", SegmentCapacity(1)).MayContain(ctx, "1")
		if w.fails(err, "opened with string keys"); !errors.Is(err, ErrWrongType) {
			t.Fatalf("%v is not ErrWrongType", err)
		}
		if w.ok(usual.Clear(ctx)); len(w.records()) > 0 {
			t.Fatalf("Clear left %d records", len(w.records()))
		}
		w.ok(usual.Add(ctx, 1))
	})
}

func TestDamagedBloomFilterDeniesNothing(t *testing.T) {
	inBloomWorld(t, func(t *testing.T, w *bloomWorld) {
		ctx := t.Context()
		f := NewBloomFilter[int64](w.caller, "f", SegmentCapacity(600))
		for damaged := range 4 { // the head, the log, a sealed page and an open one
			w.ok(f.AddAll(ctx, bloomNumbers(0, 1150)...))
			w.ok(f.Add(ctx, -1))
			r := w.records()[damaged]
			_, err := store.Apply(ctx, w.Store().Data(), store.Op{Kind: store.Put, Key: r.Key, If: r.Version, Value: r.Value[:5], Version: 1})
			w.ok(err)
			w.replaceHost(w.Stop)
			_, err = f.MayContain(ctx, 0)
			w.fails(err, "damaged")
			w.ok(f.Clear(ctx))
		}
	})
}
