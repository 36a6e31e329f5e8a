package reminders

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/reminder"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

const cluster = "alarms"

type (
	schedule = granary.Schedule
	script   = func(context.Context, *deaf) error
)

type tick struct {
	granary.Tick
	key  string
	at   time.Time
	silo granary.SiloID
}

// A world is a cluster with a record of its ticks.
type world struct {
	*simcluster.Cluster
	t     *testing.T
	data  *spy
	start time.Time

	onActivate script
	onTick     func(context.Context, *deaf, granary.Tick) error

	mu      sync.Mutex
	scripts []script
	heard   []tick
}

// run starts a world of so many silos. It starts at midnight on 1 January 2000.
func run(t *testing.T, silos int, test func(*world), options ...granary.HostOption) {
	t.Helper()
	shared := memory.New()
	w := &world{data: &spy{Table: shared.Data()}}
	simcluster.Run(t, simcluster.Config{
		Silos: silos, Grains: []granary.GrainType{w.alarms(options...)}, Store: spied{shared, w.data},
		Configure: func(c *granary.Config) { c.Cluster, c.Logger = cluster, slog.New(slog.DiscardHandler) },
	}, func(t *testing.T, c *simcluster.Cluster) {
		w.t, w.Cluster, w.start = t, c, time.Now()
		test(w)
	})
}

func (w *world) newDeaf(g *granary.Grain) *deaf {
	return &deaf{g, w, granary.NewState[int](g, "count")}
}

func (w *world) alarms(options ...granary.HostOption) granary.GrainType {
	return HostAlarm(func(g *granary.Grain, _ string) Alarm { return alarm{w.newDeaf(g)} }, options...)
}

// others hosts Other, with the implementation that wrap returns.
func (w *world) others(wrap func(*deaf) Other, options ...granary.HostOption) granary.GrainType {
	return HostOther(func(g *granary.Grain, _ granary.Compound[int64]) Other { return wrap(&deaf{Grain: g, world: w}) }, options...)
}

func hearing(d *deaf) Other { return alarm{d} }
func unaware(d *deaf) Other { return d }

func (w *world) script(n int) script {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scripts[n]
}

func (w *world) note(t tick) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard = append(w.heard, t)
}

func (w *world) ticks() []tick {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.heard)
}

func (w *world) try(grain Alarm, s script) error {
	w.mu.Lock()
	w.scripts = append(w.scripts, s)
	n := len(w.scripts) - 1
	w.mu.Unlock()
	return grain.Do(w.t.Context(), n)
}

func (w *world) do(key string, s script) {
	w.t.Helper()
	w.check(w.try(GetAlarm(w.Silo(0), key), s))
}

func setting(name string, s schedule) script {
	return func(ctx context.Context, g *deaf) error { return g.SetReminder(ctx, name, s) }
}

func cancelling(name string) script {
	return func(ctx context.Context, g *deaf) error { return g.CancelReminder(ctx, name) }
}

func (w *world) set(key, name string, s schedule) {
	w.t.Helper()
	w.do(key, setting(name, s))
}

// at returns a time, counted from the start.
func (w *world) at(d time.Duration) time.Time { return w.start.Add(d) }

// want checks every tick so far. Each is written name@time, with +missed if any. Times
// count from the start, cut to a quarter of a second.
func (w *world) want(ticks string) {
	w.t.Helper()
	var got []string
	for _, t := range w.ticks() {
		text := fmt.Sprintf("%s@%v", t.Name, t.at.Sub(w.start).Truncate(time.Second/4))
		if t.Missed > 0 {
			text += fmt.Sprint("+", t.Missed)
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != ticks {
		w.t.Fatalf("got the ticks %q, want %q", got, ticks)
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantRefusal(err error, texts ...string) {
	w.t.Helper()
	if !errors.Is(err, granary.ErrNotRun) {
		w.t.Errorf("got %v, want ErrNotRun", err)
	}
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(err), text) {
			w.t.Errorf("%v does not say %q", err, text)
		}
	}
}

// refusal returns the error of a script as its grain saw it.
func (w *world) refusal(grain Alarm, s script) (err error) {
	w.t.Helper()
	w.check(w.try(grain, func(ctx context.Context, g *deaf) error {
		err = s(ctx, g)
		return nil
	}))
	return err
}

func (w *world) list(scope reminder.Scope) (all []reminder.Info) {
	w.t.Helper()
	for cursor := ""; ; {
		page, next, err := reminder.List(w.t.Context(), w.data.Table, cluster, scope, cursor, 7)
		w.check(err)
		if all, cursor = append(all, page...), next; next == "" {
			return all
		}
	}
}

func (w *world) stored(area keyspace.Area) []store.Record {
	w.t.Helper()
	records, err := w.data.Table.Scan(w.t.Context(), store.Prefix(area.Prefix(cluster), 1e6))
	w.check(err)
	return records
}

func (w *world) wantStored(n int) {
	w.t.Helper()
	if records, entries := len(w.stored(keyspace.Reminders)), len(w.stored(keyspace.Timetable)); records != n || entries != n {
		w.t.Fatalf("the store has %d records and %d entries, want %d of each", records, entries, n)
	}
}

// setMany gives a number of grains a reminder each.
func (w *world) setMany(grains int, s script) {
	const callers = 50
	var group sync.WaitGroup
	for first := range callers {
		group.Go(func() {
			for n := first; n < grains; n += callers {
				if err := w.try(GetAlarm(w.Silo(0), fmt.Sprint(n)), s); err != nil {
					w.t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

type spied struct {
	store.Store
	data *spy
}

func (s spied) Data() store.Table { return s.data }

// A spy counts what is read of reminders, and can hold back scans.
type spy struct {
	store.Table
	scans, entries, gets atomic.Int64
	// lag is how long a scan that has found an entry takes to return.
	lag atomic.Int64
	// getLag is how long a Get takes to return.
	getLag atomic.Int64
	// full refuses every commit.
	full atomic.Bool
	// slowValue holds back, for half a second, a commit that writes it.
	slowValue atomic.Pointer[[]byte]
}

func (s *spy) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := s.Table.Scan(ctx, r)
	if strings.HasPrefix(r.From, keyspace.Timetable.Prefix(cluster)) {
		s.scans.Add(1)
		if s.entries.Add(int64(len(records))); len(records) > 0 {
			time.Sleep(time.Duration(s.lag.Load()))
		}
	} else if strings.HasPrefix(r.From, keyspace.Reminders.Prefix(cluster)) {
		s.gets.Add(1)
	}
	return records, err
}

func (s *spy) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	for _, key := range keys {
		if strings.HasPrefix(key, keyspace.Reminders.Prefix(cluster)) {
			s.gets.Add(1)
		}
	}
	defer time.Sleep(time.Duration(s.getLag.Load()))
	return s.Table.Get(ctx, keys...)
}

func (s *spy) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if s.full.Load() {
		return nil, store.ErrInvalid
	}
	slow := s.slowValue.Load()
	if slow != nil && slices.ContainsFunc(g.Batches, func(b store.Batch) bool { return bytes.Contains(b[0].Value, *slow) }) {
		time.Sleep(second / 2)
	}
	return s.Table.Commit(ctx, g)
}
