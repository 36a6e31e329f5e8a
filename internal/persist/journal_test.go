package persist

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

const cluster = "test"

// A silo is a journal with its own faulty path to a shared store.
type silo struct {
	*Journal
	t      *testing.T
	id     ident.SiloID
	shared store.Store
	path   *sim.Store
	spy    *spy
}

// A spy counts requests, and can fail commits by their contents.
type spy struct {
	store.Table
	commits, gets atomic.Int64
	refuse        func(store.Op) error
	getDelay      time.Duration
}

func (s *spy) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	s.gets.Add(1)
	time.Sleep(s.getDelay)
	return s.Table.Get(ctx, keys...)
}

func (s *spy) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	s.commits.Add(1)
	for _, batch := range g.Batches {
		if s.refuse != nil && s.refuse(batch[0]) != nil {
			return nil, s.refuse(batch[0])
		}
	}
	return s.Table.Commit(ctx, g)
}

// withSilo runs test in virtual time.
func withSilo(t *testing.T, test func(t *testing.T, s *silo)) {
	bubble.Test(t, func(t *testing.T) { test(t, newSilo(t, memory.New(), 1)) })
}

func newSilo(t *testing.T, shared store.Store, life uint64) *silo {
	s := &silo{t: t, id: ident.NewSiloID("host:1", life), shared: shared, path: sim.NewStore(shared)}
	s.spy = &spy{Table: s.path.Data()}
	var err error
	s.Journal, err = Open(t.Context(), Config{Table: s.spy, Cluster: cluster, Silo: s.id})
	must(t, err)
	s.spy.commits.Store(0)
	s.spy.gets.Store(0)
	t.Cleanup(func() {
		_ = s.Close(t.Context()) // the context has ended, so this only stops goroutines
		must(t, s.path.Close())
	})
	return s
}

// successor evicts s and returns the silo that takes over.
func (s *silo) successor() *silo {
	must(s.t, Fence(s.t.Context(), s.shared.Data(), cluster, s.id))
	return newSilo(s.t, s.shared, 2)
}

func grain(key string) ident.GrainID { return ident.GrainID{Type: "Account", Key: key} }

func (s *silo) write(key string, read store.Version, value string) store.Version {
	s.t.Helper()
	version, err := s.Write(grain(key), "state", read, []byte(value))
	must(s.t, err)
	return version
}

// start submits a write, and returns a function that waits for its error.
func (s *silo) start(key string, read store.Version, value string) (wait func() error) {
	return background(func() error {
		_, err := s.Write(grain(key), "state", read, []byte(value))
		return err
	})
}

// background runs f until it blocks, and returns a function that waits for it.
func background(f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return func() error { return <-result }
}

// hold keeps the committer busy for a second, so that writes queue up.
func (s *silo) hold() {
	s.path.ScriptData(sim.StoreFault{Delay: time.Second})
	s.start("holder", store.Absent, "")
}

// expect checks the value of a state, and returns its version.
func (s *silo) expect(key, want string) store.Version {
	s.t.Helper()
	records, err := s.Load(s.t.Context(), grain(key), "state")
	must(s.t, err)
	if got := string(records[0].Value); got != want {
		s.t.Fatalf("grain %q holds %q, want %q", key, got, want)
	}
	return records[0].Version
}

func (s *silo) stored(area keyspace.Area) []store.Record {
	records, err := s.shared.Data().Scan(s.t.Context(), store.Prefix(area.Prefix(cluster), 1000))
	must(s.t, err)
	return records
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustMatch(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
}

func mustSay(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v, want an error with %q", err, text)
		}
	}
}

func TestWriteLoadClear(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		began := time.Now()
		first := s.write("a", s.expect("a", ""), "one")
		second := s.write("a", first, "")
		if s.expect("a", "") != second {
			t.Fatal("an empty value is not a record")
		}
		mustMatch(t, s.start("a", first, "stale")(), fault.ErrNotRun, fault.ErrConflict)
		mustMatch(t, s.Clear(grain("a"), "state", first), fault.ErrNotRun, fault.ErrConflict)
		mustMatch(t, s.Clear(grain("a"), "state", store.Absent), fault.ErrNotRun, fault.ErrConflict)
		must(t, s.Clear(grain("a"), "state", second))
		must(t, s.Clear(grain("a"), "state", store.Absent))
		must(t, s.Settled(t.Context()))
		if len(s.stored(keyspace.States)) != 0 || time.Since(began) != 0 {
			t.Fatal("a record is left, or a lone write waited")
		}
	})
}

func TestWaitingWritesShareACommit(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.hold()
		var waits []func() error
		for i := range 100 {
			waits = append(waits, s.start(strconv.Itoa(i), store.Absent, "v"))
		}
		stale, twice := s.start("stale", 7, "v"), s.start("0", store.Absent, "again")
		for _, wait := range waits {
			must(t, wait())
		}
		mustMatch(t, stale(), fault.ErrConflict)
		mustMatch(t, twice(), fault.ErrConflict)
		if got := s.spy.commits.Load(); got != 3 {
			t.Fatalf("%d commits, want the holder's, a shared one, and one for the repeated key", got)
		}
	})
}

func TestWaitingLoadsShareARoundTrip(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.spy.getDelay = time.Second
		var waits []func() error
		for i := range 100 {
			key := strconv.Itoa(i)
			s.write(key, store.Absent, key)
			waits = append(waits, background(func() error {
				records, err := s.Load(t.Context(), grain(key), "missing", "state")
				if err == nil && (records[0].Version != store.Absent || string(records[1].Value) != key) {
					err = fmt.Errorf("grain %s loaded %+v", key, records)
				}
				return err
			}))
		}
		for _, wait := range waits {
			must(t, wait())
		}
		if got := s.spy.gets.Load(); got != 2 {
			t.Fatalf("%d reads, want 2", got)
		}
	})
}

func TestLoadWaitsForTheStore(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.write("a", store.Absent, "v")
		s.path.Cut()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := s.Load(ctx, grain("a"), "state")
		mustMatch(t, err, context.DeadlineExceeded)
		mustSay(t, err, sim.ErrStoreFault.Error())

		time.AfterFunc(time.Minute, s.path.Heal)
		s.expect("a", "v")
	})
}

func TestBadWriteFailsAlone(t *testing.T) {
	for _, refusal := range []error{store.ErrInvalid, errors.New("disk full")} {
		withSilo(t, func(t *testing.T, s *silo) {
			s.spy.refuse = func(op store.Op) error {
				if strings.HasSuffix(string(op.Value), "bad") {
					return refusal
				}
				return nil
			}
			s.hold()
			bad := s.start("bad", store.Absent, "bad")
			var waits []func() error
			for i := range 50 {
				waits = append(waits, s.start(strconv.Itoa(i), store.Absent, "good"))
			}
			for _, wait := range waits {
				must(t, wait())
			}
			err := bad()
			mustMatch(t, err, fault.ErrNotRun)
			mustSay(t, err, refusal.Error())
		})
	}
}

func TestOversizedWritesFailAtOnce(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		large := strings.Repeat("v", MaxValueBytes+1)
		for limit, err := range map[int]error{
			MaxValueBytes:         s.start("a", store.Absent, large)(),
			ident.MaxKeyTextBytes: s.start(large[:ident.MaxKeyTextBytes+1], store.Absent, "")(),
			ident.MaxNameBytes:    s.Clear(grain("a"), large[:ident.MaxNameBytes+1], store.Absent),
		} {
			mustMatch(t, err, fault.ErrNotRun)
			mustSay(t, err, fmt.Sprint("the limit is ", limit))
		}
		if s.spy.commits.Load() != 0 {
			t.Fatal("the store was asked")
		}
		s.write("a", store.Absent, large[1:])
	})
}

func TestQueueIsBounded(t *testing.T) {
	const size = 1 << 20
	for limit, test := range map[string]struct{ bytes, fit int }{
		strconv.Itoa(queuedWritesMax) + " writes":  {0, queuedWritesMax},
		strconv.Itoa(queuedBytesMax/size) + " MiB": {size, queuedBytesMax / size},
	} {
		q := newQueue(memory.New().Data().Limits(), 0)
		batch := store.Batch{{Value: make([]byte, test.bytes)}}
		for range test.fit {
			must(t, q.add(&write{batch: batch, done: make(chan outcome, 1)}))
		}
		refusal := q.add(&write{batch: batch})
		mustMatch(t, refusal, fault.ErrOverloaded)
		mustSay(t, refusal, "limit of "+limit)
		q.resolve(q.next(nil), func(int) outcome { return outcome{} })
		must(t, q.add(&write{batch: batch}))
	}
}

func TestGroupsKeepWithinTheStoresLimits(t *testing.T) {
	q := newQueue(store.Limits{GroupOps: 4, GroupBytes: 110}, 10)
	for i, bytes := range []int{0, 0, 0, 0, 60, 60, 99} {
		must(t, q.add(&write{batch: store.Batch{{Key: strconv.Itoa(i), Value: make([]byte, bytes)}}}))
	}
	q.close()
	var sizes []int
	for group := q.next(nil); len(group) > 0; group = q.next(nil) {
		sizes = append(sizes, len(group))
	}
	if want := []int{3, 2, 1, 1}; !slices.Equal(sizes, want) {
		t.Fatalf("groups of %v, want %v", sizes, want)
	}
}

func TestCloseFinishesWrites(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.hold()
		s.path.ScriptData(sim.StoreFault{Kind: sim.RequestLost})
		submitted := s.start("a", store.Absent, "v")
		closing := background(func() error { return s.Close(t.Context()) })
		mustMatch(t, s.start("b", store.Absent, "v")(), fault.ErrNotRun, fault.ErrStopped)
		must(t, submitted())
		must(t, closing())
		must(t, s.Close(t.Context()))
		if len(s.stored(keyspace.Fences)) != 0 {
			t.Fatal("the fence is left")
		}
		_, err := s.Load(t.Context(), grain("a"), "state")
		mustMatch(t, err, fault.ErrStopped)
	})
}

func TestCloseKeepsItsDeadline(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.path.Cut()
		sent, waiting := s.start("a", store.Absent, "v"), s.start("b", store.Absent, "v")
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		mustMatch(t, s.Close(ctx), context.DeadlineExceeded)
		mustMatch(t, sent(), fault.ErrUnknownOutcome, fault.ErrStopped)
		mustMatch(t, waiting(), fault.ErrNotRun, fault.ErrStopped)
		mustMatch(t, s.Settled(t.Context()), fault.ErrStopped)
		if took := time.Since(began); took != time.Second {
			t.Fatalf("took %v", took)
		}
	})
}

func openPlain(t testing.TB) *Journal {
	j, err := Open(t.Context(), Config{Table: memory.New().Data(), Cluster: cluster, Silo: ident.NewSiloID("host:1", 1)})
	must(t, err)
	t.Cleanup(func() { must(t, j.Close(context.Background())) })
	return j
}

// writer returns a function that writes 100 bytes to one grain.
func writer(t testing.TB, j *Journal, key string) func() {
	var version store.Version
	value := make([]byte, 100)
	return func() {
		var err error
		if version, err = j.Write(grain(key), "state", version, value); err != nil {
			t.Error(err)
		}
	}
}

func TestAllocationsOfALoneWrite(t *testing.T) {
	const most = 12 // with the memory store's, and room for the race detector's
	if got := testing.AllocsPerRun(1000, writer(t, openPlain(t), "a")); got > most {
		t.Errorf("%v allocations, want at most %d", got, most)
	}
}

func BenchmarkWrite(b *testing.B) {
	for _, writers := range []int{1, 256} {
		b.Run(strconv.Itoa(writers), func(b *testing.B) {
			j := openPlain(b)
			b.ReportAllocs()
			var wg sync.WaitGroup
			for i := range writers {
				write := writer(b, j, strconv.Itoa(i))
				wg.Go(func() {
					for range b.N/writers + 1 {
						write()
					}
				})
			}
			wg.Wait()
		})
	}
}
