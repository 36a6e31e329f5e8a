package acceptance

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/codegen"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

// A moodyStore fails the reads or commits of its data table on request.
type moodyStore struct {
	*memory.Store
	store.Table
	noReads, noCommits atomic.Bool
	commits            atomic.Int64
}

var errWithSecret = errors.New("password hunter2 was refused")

func (s *moodyStore) Data() store.Table { return s }

func (s *moodyStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if s.noReads.Load() {
		return nil, errWithSecret
	}
	return s.Table.Get(ctx, keys...)
}

func (s *moodyStore) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if s.commits.Add(1); s.noCommits.Load() {
		return nil, errWithSecret
	}
	return s.Table.Commit(ctx, g)
}

// probed runs silos whose filters refuse every call.
func probed(t *testing.T, silos int, fn func(*testing.T, *simcluster.Cluster, *moodyStore)) {
	db := &moodyStore{Store: memory.New()}
	db.Table = db.Store.Data()
	idle := codegen.NewType[any, string]("Idle").Host(func(*granary.Grain, string) any { return 0 }, nil)
	refuse := []granary.Filter{func(context.Context, granary.Call, func(context.Context) error) error { return errWithSecret }}
	simcluster.Run(t, simcluster.Config{
		Silos: silos, Grains: []granary.GrainType{idle}, Store: db, CopyLocally: true,
		Configure: func(c *granary.Config) { c.Incoming, c.Outgoing = refuse, refuse },
	}, func(t *testing.T, c *simcluster.Cluster) { fn(t, c, db) })
}

// expectHealth lets the last probe go stale, and checks the report and both handlers.
func expectHealth(t *testing.T, s *granary.Silo, live bool, failing string) {
	t.Helper()
	time.Sleep(time.Second)
	start := time.Now()
	h := s.Health(t.Context())
	var failed []string
	for _, c := range h.Checks {
		if !c.OK && c.Reason != "" {
			failed = append(failed, c.Name)
		}
	}
	if took := time.Since(start); h.Live != live || h.Ready != (failing == "") || strings.Join(failed, " ") != failing || took > 2*time.Second {
		t.Fatalf("after %v: %+v; want live %v, and %q failing", took, h, live, failing)
	}
	for i, handler := range []http.Handler{s.LivenessHandler(), s.ReadinessHandler()} {
		want := http.StatusServiceUnavailable
		if []bool{h.Live, h.Ready}[i] {
			want = http.StatusOK
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		if body := w.Body.String(); w.Code != want || strings.Contains(body, "hunter2") || strings.Contains(body, s.ID().Addr()) {
			t.Fatalf("handler %d answered %d, want %d: %s", i, w.Code, want, body)
		}
	}
}

func TestHealthLeavesNothingBehind(t *testing.T) {
	probed(t, 3, func(t *testing.T, c *simcluster.Cluster, db *moodyStore) {
		c.Add([]granary.GrainType{}...)
		count := func() int {
			records, err := db.Scan(t.Context(), store.Range{Limit: 100})
			check(t, err)
			return len(records)
		}
		records := count()
		for i := range 4 {
			before := db.commits.Load()
			if expectHealth(t, c.Silo(i), true, ""); db.commits.Load() != before+1 {
				t.Fatalf("silo %d's probe made %d commits", i, db.commits.Load()-before)
			}
		}
		time.Sleep(time.Millisecond)
		for i := range 4 {
			if n := c.Silo(i).Stats().Activations; n != 0 || count() != records {
				t.Fatalf("silo %d has %d activations, and the store %d new records", i, n, count()-records)
			}
		}
		check(t, c.Audit())
	})
}

func TestAFloodOfProbesCostsOneCommitASecond(t *testing.T) {
	probed(t, 1, func(t *testing.T, c *simcluster.Cluster, db *moodyStore) {
		before := db.commits.Load()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		c.Silo(0).Health(gone) // must not spoil the probe that it starts
		var probers sync.WaitGroup
		for range 100 {
			probers.Go(func() {
				for range 25 {
					if h := c.Silo(0).Health(t.Context()); !h.Ready {
						t.Errorf("%+v", h)
					}
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
		if probers.Wait(); db.commits.Load() != before+3 {
			t.Fatalf("%d commits in 2.5 s", db.commits.Load()-before)
		}
	})
}

func TestAStoreOutageMakesASiloUnreadyNotDead(t *testing.T) {
	probed(t, 1, func(t *testing.T, c *simcluster.Cluster, db *moodyStore) {
		s := c.Silo(0)
		db.noReads.Store(true)
		expectHealth(t, s, true, "store grain")
		db.noReads.Store(false)
		db.noCommits.Store(true)
		expectHealth(t, s, true, "grain")
		db.noCommits.Store(false)
		expectHealth(t, s, true, "")
		c.StoreOf(s).Pause(time.Minute)
		time.Sleep(10 * time.Second)
		expectHealth(t, s, true, "lease store grain")
		time.Sleep(time.Minute)
		expectHealth(t, s, true, "")
	})
}

func TestOneSickSiloLeavesTheOthersReady(t *testing.T) {
	probed(t, 5, func(t *testing.T, c *simcluster.Cluster, _ *moodyStore) {
		front := c.Add([]granary.GrainType{}...)
		for i := range 5 {
			sick := c.Silo(i)
			id := sick.ID()
			c.Isolate(sick)
			for j := range 5 {
				if j != i {
					expectHealth(t, c.Silo(j), true, "")
				}
			}
			expectHealth(t, front, true, "")
			time.Sleep(30 * time.Second)
			expectHealth(t, sick, true, "lease store grain")
			for c.Heal(); sick.ID() == id; time.Sleep(time.Millisecond) {
				if !sick.Health(t.Context()).Live {
					t.Fatal("a silo that is rejoining is not live")
				}
			}
			check(t, c.Audit())
			expectHealth(t, sick, true, "")
		}
	})
}

func TestHealthOfASiloThatIsLeaving(t *testing.T) {
	probed(t, 2, func(t *testing.T, c *simcluster.Cluster, _ *moodyStore) {
		s := c.Silo(0)
		expectHealth(t, s, true, "")
		if check(t, s.Drain(t.Context())); s.Health(t.Context()).Ready {
			t.Fatal("an earlier probe hides the drain")
		}
		expectHealth(t, s, true, "draining grain")
		c.Stop(s)
		expectHealth(t, s, false, "running view lease draining store grain")
	})
}
