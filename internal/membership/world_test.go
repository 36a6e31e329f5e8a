package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

const cluster = "test"

var errInjected = errors.New("injected fault")

// A world is a cluster in virtual time. After every commit, and every few
// milliseconds, it checks that no dropped silo has a lease or a fence.
type world struct {
	t       *testing.T
	lockDir string
	done    chan struct{}
	tasks   sync.WaitGroup
	logged  strings.Builder
	logger  *slog.Logger

	mu      sync.Mutex
	rand    *rand.Rand
	table   store.Table
	roster  *roster
	silos   []*silo
	byID    map[ident.SiloID]*silo
	dropped []*silo
	views   map[uint64]*View
	cuts    map[[2]string]bool // from and to, by address
	faults  faults             // of every silo
}

type faults struct {
	storeDown, writesDown, storeHangs bool
	// flaky is the share of requests that fail, lose their reply or land late.
	flaky      float64
	slow       time.Duration
	fenceFails bool
	deaf, mute bool
	refuses    bool
	pausedTo   time.Time
}

type silo struct {
	*Node
	w  *world
	id ident.SiloID

	faults  faults // guarded by the world's mutex, as are the next two
	fenced  bool
	skipped bool

	requests, bytes, asks atomic.Int64
}

func simulate(t *testing.T, test func(*world)) { simulateSeed(t, 1, test) }

func simulateSeed(t *testing.T, seed uint64, test func(*world)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		w := &world{
			t: t, done: make(chan struct{}), rand: rand.New(rand.NewPCG(seed, 0)),
			table: memory.New().Control(), roster: new(roster),
			byID: map[ident.SiloID]*silo{}, views: map[uint64]*View{}, cuts: map[[2]string]bool{},
		}
		w.logger = slog.New(slog.NewTextHandler(&w.logged, nil))
		w.tasks.Go(func() {
			for w.wait(context.Background(), 25*time.Millisecond) == nil {
				w.set(w.audit)
			}
		})
		defer func() {
			close(w.done)
			for _, s := range w.all() {
				s.Close()
			}
			w.tasks.Wait()
			if t.Failed() {
				t.Log(w.logged.String())
			}
		}()
		test(w)
	})
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) all() (silos []*silo) {
	w.set(func() { silos = slices.Clone(w.silos) })
	return silos
}

func (w *world) ledger() ledger { return ledger{w.table, keyspace.Membership.Prefix(cluster)} }

func (w *world) audit() {
	rosters, _ := w.ledger().since(context.Background(), w.roster)
	for _, r := range rosters {
		for _, e := range w.roster.Entries {
			if !r.has(e.ID) {
				w.dropped = append(w.dropped, w.byID[e.ID])
			}
		}
		w.roster = r
	}
	for _, s := range w.dropped {
		if s.Lease().Holds(time.Now()) || !s.fenced || w.roster.has(s.id) {
			w.t.Errorf("%v was dropped from a view, yet: lease holds %t, fenced %t, back %t",
				s.id, s.Lease().Holds(time.Now()), s.fenced, w.roster.has(s.id))
			w.dropped = nil
		}
	}
}

func (w *world) wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-w.done:
		return errInjected
	}
}

// create returns a new life of the silo with the given number.
func (w *world) create(number int) *silo {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &silo{w: w, id: ident.NewSiloID(fmt.Sprintf("silo%03d:1", number), uint64(len(w.silos)))}
	s.Node = New(Config{
		Table: faultyTable{s}, Cluster: cluster, Fence: s.fenceOf, Ask: s.ask, OnView: s.onView,
		Self:    Member{ID: s.id, Types: manifest{"Account": {"Balance", "Deposit"}}, Labels: map[string]string{"zone": "a"}},
		LockDir: w.lockDir, Logger: w.logger.With("silo", s.id),
	})
	w.silos, w.byID[s.id] = append(w.silos, s), s
	return s
}

func (w *world) join(number int) *silo {
	w.t.Helper()
	s := w.create(number)
	if err := s.Join(w.within(time.Minute)); err != nil {
		w.t.Fatal(err)
	}
	if !s.Lease().Holds(time.Now()) || s.View().Member(s.id) == nil {
		w.t.Fatalf("%v joined without a lease or a view", s.id)
	}
	return s
}

// start returns a cluster that has been running for a while.
func (w *world) start(size int) (silos []*silo) {
	w.t.Helper()
	for i := range size {
		silos = append(silos, w.join(i))
	}
	time.Sleep(2 * time.Second)
	return silos
}

func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	w.t.Cleanup(cancel)
	return ctx
}

// agree reports whether each silo holds its lease, and sees exactly these silos.
func agree(silos []*silo) bool {
	for _, s := range silos {
		v := s.View()
		if !s.Lease().Holds(time.Now()) || len(v.Members) != len(silos) ||
			slices.ContainsFunc(silos, func(o *silo) bool { return v.Member(o.id) == nil }) {
			return false
		}
	}
	return true
}

// settles checks that the cluster becomes exactly these silos, in the given time.
func (w *world) settles(soonest, latest time.Duration, silos ...*silo) {
	w.t.Helper()
	began := time.Now()
	for !agree(silos) {
		if time.Since(began) >= latest {
			w.t.Fatalf("after %v the %d silos do not agree; the first sees %d", latest, len(silos), len(silos[0].View().Members))
		}
		time.Sleep(10 * time.Millisecond)
	}
	if took := time.Since(began); took < soonest {
		w.t.Fatalf("settled after %v, before %v", took, soonest)
	}
}

// endures checks that nobody is evicted in the next half minute.
func (w *world) endures(silos ...*silo) {
	w.t.Helper()
	time.Sleep(30 * time.Second)
	w.settles(0, 0, silos...)
}

func (w *world) cut(from, to []*silo) {
	w.set(func() {
		for _, a := range from {
			for _, b := range to {
				w.cuts[[2]string{a.id.Addr(), b.id.Addr()}] = true
			}
		}
	})
}

func (w *world) heal() { w.set(func() { clear(w.cuts) }) }

func (w *world) rows() (recs []store.Record) {
	w.set(func() { recs, _ = w.table.Scan(context.Background(), store.Range{Limit: 10000}) })
	return recs
}

// kill closes the silo's connections, as the end of its process would.
func (s *silo) kill() {
	s.w.set(func() { s.faults.refuses = true })
	s.Close()
	for _, other := range s.w.all() {
		other.Suspect(s.id)
	}
}

// vanish stops the silo with no sign, as the loss of its machine would.
func (s *silo) vanish() {
	s.w.set(func() { s.faults.deaf = true })
	s.Close()
}

// pause holds back all that the silo sends and receives. Its lease is untouched.
func (s *silo) pause(d time.Duration) { s.w.set(func() { s.faults.pausedTo = time.Now().Add(d) }) }

// stir waits out a pause, and returns the faults of the silo and of the world.
func (s *silo) stir(ctx context.Context) (own, shared faults) {
	s.w.set(func() { own = s.faults })
	if d := time.Until(own.pausedTo); d > 0 {
		_ = s.w.wait(ctx, d)
	}
	s.w.set(func() { own, shared = s.faults, s.w.faults })
	return own, shared
}

func (s *silo) onView(v *View) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	last := s.View().Number
	if v.Number <= last || v.Member(s.id) == nil {
		s.w.t.Errorf("%v got view %+v after %d", s.id, v, last)
	}
	s.skipped = s.skipped || last > 0 && v.Number != last+1
	first, ok := s.w.views[v.Number]
	if !ok {
		s.w.views[v.Number] = v
	} else if len(first.Members) != len(v.Members) || len(v.Members) < 20 && !reflect.DeepEqual(first, v) {
		s.w.t.Errorf("view %d is both %+v and %+v", v.Number, first, v)
	}
}

func (s *silo) fenceOf(ctx context.Context, id ident.SiloID) error {
	own, shared := s.stir(ctx)
	if own.fenceFails || shared.fenceFails || own.storeDown || shared.storeDown {
		return errInjected
	}
	s.w.set(func() { s.w.byID[id].fenced = true })
	return nil
}

func (s *silo) ask(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error) {
	s.asks.Add(1)
	w := s.w
	own, _ := s.stir(context.Background())
	if err := w.wait(ctx, 200*time.Microsecond); err != nil {
		return nil, err
	}
	var peer *silo
	var theirs faults
	var cut bool
	w.set(func() { peer = w.byID[to]; theirs, cut = peer.faults, w.cuts[[2]string{s.id.Addr(), to.Addr()}] })
	switch {
	case cut || own.mute || theirs.deaf:
		return nil, w.wait(ctx, time.Hour)
	case theirs.refuses || peer.open.Err() != nil:
		s.Suspect(to)
		return nil, ErrRefused
	}
	if peer.stir(ctx); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return peer.Serve(ctx, s.id, body)
}

// faultyTable is one silo's way to the store.
type faultyTable struct{ *silo }

func (f faultyTable) Limits() (limits store.Limits) {
	f.w.set(func() { limits = f.w.table.Limits() })
	return limits
}

// do runs request against the store, unless a fault comes between.
func (f faultyTable) do(ctx context.Context, write bool, request func(store.Table) error) (err error) {
	w := f.w
	f.requests.Add(1)
	own, shared := f.stir(context.Background())
	var luck float64
	var kind int
	var delay time.Duration
	w.set(func() {
		luck, kind = w.rand.Float64(), w.rand.IntN(3)
		delay = time.Duration(w.rand.Int64N(int64(time.Millisecond)))
	})
	run := func() (err error) {
		w.set(func() {
			if err = request(w.table); write {
				w.audit()
			}
		})
		return err
	}
	if err := w.wait(ctx, delay); err != nil {
		return err
	}
	switch flaky := luck < own.flaky+shared.flaky; {
	case shared.storeHangs:
		return w.wait(ctx, time.Hour)
	case own.storeDown, shared.storeDown, write && shared.writesDown, flaky && kind == 0:
		return errInjected
	case flaky && kind == 1:
		_ = run()
		return errInjected
	case flaky:
		go func() {
			if w.wait(context.Background(), 5000*delay) == nil {
				_ = run()
			}
		}()
		return errInjected
	}
	err = run()
	f.stir(context.Background())
	if slow := own.slow + shared.slow; slow > 0 {
		return errors.Join(err, w.wait(ctx, slow))
	}
	return err
}

func (f faultyTable) read(ctx context.Context, request func(store.Table) ([]store.Record, error)) ([]store.Record, error) {
	var recs []store.Record
	err := f.do(ctx, false, func(t store.Table) (err error) {
		recs, err = request(t)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, rec := range recs {
		f.bytes.Add(int64(len(rec.Value)))
	}
	return recs, nil
}

func (f faultyTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	return f.read(ctx, func(t store.Table) ([]store.Record, error) { return t.Get(context.Background(), keys...) })
}

func (f faultyTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	return f.read(ctx, func(t store.Table) ([]store.Record, error) { return t.Scan(context.Background(), r) })
}

func (f faultyTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	var applied []bool
	err := f.do(ctx, true, func(t store.Table) (err error) {
		applied, err = t.Commit(context.Background(), g)
		return err
	})
	if err != nil {
		return nil, err
	}
	return applied, nil
}
