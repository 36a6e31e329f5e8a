package indexes

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// A tap stands between one silo and one table.
type tap struct {
	store.Table
	held atomic.Pointer[hold]
	last atomic.Pointer[[]keyspace.Area] // that the latest batch wrote to
}

// A hold keeps back the answers to reads of one area.
type hold struct {
	area             keyspace.Area
	reached, release chan struct{}
}

func (p *tap) hold(area keyspace.Area) *hold {
	h := &hold{area, make(chan struct{}, 1), make(chan struct{})}
	p.held.Store(h)
	return h
}

func (h *hold) await(t *testing.T) {
	t.Helper()
	select {
	case <-h.reached:
	case <-time.After(time.Minute):
		close(h.release)
		t.Fatalf("nothing read the area %c", h.area)
	}
}

func (p *tap) answer(key string) {
	if h := p.held.Load(); h != nil && strings.HasPrefix(key, h.area.Prefix("default")) {
		select {
		case h.reached <- struct{}{}:
		default:
		}
		<-h.release
	}
}

func (p *tap) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	defer p.answer(keys[0])
	return p.Table.Get(ctx, keys...)
}

func (p *tap) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	defer p.answer(r.From)
	return p.Table.Scan(ctx, r)
}

func (p *tap) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	for _, batch := range g.Batches {
		var areas []keyspace.Area
		for _, op := range batch {
			areas = append(areas, keyspace.Area(op.Key[len(keyspace.States.Prefix("default"))-1]))
		}
		p.last.Store(&areas)
	}
	return p.Table.Commit(ctx, g)
}

type tapped struct{ data, control tap }

func (s *tapped) Data() store.Table    { return &s.data }
func (s *tapped) Control() store.Table { return &s.control }

// A rollout is a cluster in which Item/a was stored by the old silo, which lacks
// byInt. The new one has it, and fills it once the old one has left.
type rollout struct {
	*granarytest.Cluster
	old, new *granary.Silo
	store    *tapped // the new silo's
}

func duringRollout(t *testing.T, fn func(*testing.T, rollout)) {
	var latest *tapped
	configure := func(c *granary.Config) {
		quiet(c)
		latest = &tapped{tap{Table: c.Store.Data()}, tap{Table: c.Store.Control()}}
		c.Store = latest
	}
	granarytest.Run(t, granarytest.Config{Grains: build(), Configure: configure}, func(t *testing.T, c *granarytest.Cluster) {
		setOn(t, c.Silo(0), "a", 1)
		r := rollout{Cluster: c, old: c.Silo(0), new: c.Add(build(byInt)...)}
		r.store = latest
		fn(t, r)
	})
}

func setOn(t *testing.T, s *granary.Silo, key string, n int64) {
	t.Helper()
	check(t, GetItem(s, key).Set(granary.PlaceOn(t.Context(), s.ID()), Data{Int: n}))
}

func wantKeys(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestEntriesAreInTheBatchOfTheirState(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		r.Stop(r.old)
		wantKeys(t, all(t, byInt, r.new), "a")
		setOn(t, r.new, "a", 2)
		if got := string(*r.store.data.last.Load()); got != "sii" {
			t.Fatalf("a write's batch is in the areas %q", got)
		}
		check(t, GetItem(r.new, "a").Clear(t.Context()))
		if got := string(*r.store.data.last.Load()); got != "si" {
			t.Fatalf("a clearing's batch is in the areas %q", got)
		}
	})
}

func TestRollbackSpoilsAFillingUnderWay(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		filler := r.store.data.hold(keyspace.States)
		r.Stop(r.old)
		filler.await(t)
		back := r.Add()
		setOn(t, back, "b", 2)
		close(filler.release)
		wantError(t, failure(t, byInt, r.new), granary.ErrIndexIncomplete)
		r.Stop(back)
		wantKeys(t, all(t, byInt, r.new), "a", "b")
	})
}

func TestFillerFindsASiloThatHadNothingToStrike(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		filler := r.store.data.hold(keyspace.IndexStatus)
		r.Stop(r.old)
		filler.await(t)
		news := r.store.control.hold(keyspace.Membership)
		back := r.Add()
		close(filler.release)
		time.Sleep(100 * time.Millisecond)
		close(news.release)
		wantError(t, failure(t, byInt, back), granary.ErrIndexIncomplete)
	})
}

func TestFillerNeverUndoesAWrite(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		filler := r.store.data.hold(keyspace.States)
		r.Stop(r.old)
		filler.await(t)
		r.store.data.held.Store(nil)
		setOn(t, r.new, "a", 2)
		close(filler.release)
		wantKeys(t, all(t, byInt, r.new), "a")
		r.Stop(r.new)
		if d, _, err := GetItem(r.Add(), "a").Get(t.Context()); err != nil || d.Int != 2 {
			t.Fatalf("the state is %d: %v", d.Int, err)
		}
	})
}

func TestQueryDistrustsAScanFromBeforeARefilling(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		r.Stop(r.old)
		wantKeys(t, all(t, byInt, r.new), "a")
		back := r.Add()
		setOn(t, back, "b", 2)
		scan, found := r.store.data.hold(keyspace.Indexes), make(chan int)
		go func() {
			page, _ := byInt.List(t.Context(), r.new, "", 10) // an error leaves it empty
			found <- len(page.Content)
		}()
		scan.await(t)
		r.Stop(back)
		time.Sleep(time.Second)
		close(scan.release)
		if n := <-found; n != 2 {
			t.Fatalf("found %d of 2 grains", n)
		}
	})
}

func TestWriteOutlastsOnlyAFiller(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		ctx, table := t.Context(), r.store.Data()
		r.Stop(r.old)
		wantKeys(t, all(t, byInt, r.new), "a")
		backup, err := table.Scan(ctx, store.Prefix(keyspace.States.Prefix("default"), 1))
		check(t, err)
		setOn(t, r.new, "a", 2)
		_, err = store.Apply(ctx, table, store.Op{Kind: store.Put, Key: backup[0].Key, If: store.Any, Value: backup[0].Value, Version: store.NewVersion()})
		check(t, err)
		wantError(t, GetItem(r.new, "a").Set(ctx, Data{Int: 3}), granary.ErrConflict)
	})
}

func TestSiloWithoutAnIndexDeletesTheEntriesThatItOutdates(t *testing.T) {
	duringRollout(t, func(t *testing.T, r rollout) {
		r.Stop(r.old)
		wantKeys(t, all(t, byInt, r.new), "a")
		r.Stop(r.new)
		back := r.Add()
		setOn(t, back, "a", 2)
		r.Stop(back)
		wantKeys(t, all(t, byInt, r.Add(build(byInt)...)), "a")
	})
}
