package membership

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func (w *world) heartbeatRows() (rows int) {
	for _, rec := range w.rows() {
		if strings.Contains(rec.Key, "beat/") {
			rows++
		}
	}
	return rows
}

func TestJoinDrainAndLeaveReachPeersAtOnceAndQuietly(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(3)
		s = append(s, w.join(3))
		w.settles(0, 10*ms, s...)

		check(t, s[0].Drain(w.within(sec)))
		check(t, s[0].Drain(w.within(sec)))
		time.Sleep(5 * ms)
		for _, peer := range s {
			if v := peer.View(); v.Number != 5 || !v.Member(s[0].id).Draining || !v.Member(s[3].id).Hosts("Account", "Deposit") {
				t.Errorf("%v sees %+v", peer.id, v)
			}
		}

		check(t, s[0].Leave(w.within(sec)))
		w.settles(0, 10*ms, s[1:]...)
		wantErr(t, s[0].Lease().Wait(t.Context()), ErrLeaseEnded)
		wantErr(t, s[0].Drain(w.within(sec)), ErrLeaseEnded)
		w.endures(s[1:]...)
		if closed(s[0].Evicted()) || w.logged.Len() > 0 {
			t.Errorf("a healthy cluster evicted or logged: %s", &w.logged)
		}
	})
}

func TestNodeThatNeverJoined(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.create(0)
		if v := s.View(); v.Number != 0 || len(v.Members) != 0 || s.Lease().Holds(time.Now()) {
			t.Error("it has a view or a lease")
		}
		if s.Drain(w.within(sec)) == nil {
			t.Error("it drained")
		}
		for _, body := range [][]byte{nil, {99}, {hint}, {hint, 0xff}} {
			if _, err := s.Serve(w.within(sec), s.id, body); err == nil {
				t.Errorf("it served %v", body)
			}
		}
		check(t, s.Leave(w.within(sec)))
		if s.Join(w.within(sec)) == nil || len(w.rows()) > 0 {
			t.Error("it joined after leaving")
		}
	})
}

func TestViewsArriveWithoutHints(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(3)
		w.set(func() { s[0].faults.mute = true })
		check(t, s[0].Drain(w.within(sec)))
		number, began, before := s[0].View().Number, time.Now(), s[1].requests.Load()

		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if v, err := s[1].AtLeast(w.within(sec), number); err != nil || v.Number != number {
					t.Errorf("AtLeast(%d) = %v, %v", number, v, err)
				}
			})
		}
		s[2].Saw(number)
		callers.Wait()
		time.Sleep(5*ms - time.Since(began))
		if reads := s[1].requests.Load() - before; reads > 6 || time.Since(began) > 5*ms || s[2].View().Number != number {
			t.Errorf("catching up took %d reads and %v; Saw led to view %d", reads, time.Since(began), s[2].View().Number)
		}

		_, err := s[1].AtLeast(w.within(sec), number+1)
		wantErr(t, err, context.DeadlineExceeded)
		check(t, s[0].Leave(w.within(sec)))
		w.settles(0, beatEvery, s[1:]...)
		_, err = s[0].AtLeast(w.within(sec), number+1)
		wantErr(t, err, ErrLeaseEnded)
	})
}

func TestJoinRefusesMembersItCannotTalkWith(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(member, joiner *faults)
		within time.Duration
	}{
		"member refuses": {func(m, _ *faults) { m.refuses = true }, 4 * sec},
		"joiner refuses": {func(_, j *faults) { j.refuses = true }, 4 * sec},
		"member is deaf": {func(m, _ *faults) { m.deaf = true }, 12 * sec},
		"joiner is deaf": {func(_, j *faults) { j.deaf = true }, 6 * sec},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				member, joiner := w.join(0), w.create(1)
				rows, began := len(w.rows()), time.Now()
				w.set(func() { c.fault(&member.faults, &joiner.faults) })
				wantErr(t, joiner.Join(w.within(time.Minute)), ErrUnreachable)
				if time.Since(began) > c.within || len(w.rows()) != rows {
					t.Errorf("it took %v and left %d rows", time.Since(began), len(w.rows())-rows)
				}
				w.endures(member)
			})
		})
	}
}

func TestAbandonedJoinLeavesNoMember(t *testing.T) {
	for seed := range uint64(40) {
		simulateSeed(t, seed, func(w *world) {
			member, joiner := w.join(0), w.create(1)
			w.set(func() { joiner.faults.flaky = 0.3 })
			if joiner.Join(w.within(time.Duration(seed)*ms/3)) == nil {
				return
			}
			for range 60 {
				time.Sleep(100 * ms)
				if w.heartbeatRows() != 1 {
					t.Fatalf("seed %d: the joiner has a heartbeat", seed)
				}
			}
			w.settles(0, 0, member)
		})
	}
}

func TestJoinGivesUpOnAFailingStore(t *testing.T) {
	for _, f := range []faults{{storeDown: true}, {writesDown: true}} {
		simulate(t, func(w *world) {
			w.set(func() { w.faults = f })
			wantErr(t, w.create(0).Join(context.Background()), errInjected)
		})
	}
}

func TestJoinRefusesWhatTheStoreCannotHold(t *testing.T) {
	simulate(t, func(w *world) {
		member, joiner := w.join(0), w.create(1)
		joiner.cfg.Self.Labels["big"] = strings.Repeat("x", w.table.Limits().ValueBytes/2)
		wantErr(t, joiner.Join(w.within(sec)), store.ErrInvalid)
		w.settles(0, 0, member)
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		member := w.join(0)
		_, err := store.Apply(t.Context(), w.table, store.Op{
			Kind: store.Put, Key: w.ledger().headKey(), If: store.Any, Value: []byte{format + 1}, Version: 7,
		})
		check(t, err)
		if err := w.create(1).Join(w.within(sec)); err == nil || !strings.Contains(err.Error(), "newer build") {
			t.Errorf("Join = %v", err)
		}
		time.Sleep(5 * sec)
		if !closed(member.Evicted()) {
			t.Error("a member that cannot follow the log lives on")
		}
	})
}

func TestLostOrRestoredTableEndsEveryLife(t *testing.T) {
	for _, restore := range []bool{false, true} {
		t.Run(fmt.Sprint("restore=", restore), func(t *testing.T) {
			simulate(t, func(w *world) {
				s := w.start(3)
				table := memory.New().Control()
				for _, rec := range w.rows() {
					if restore {
						_, err := store.Apply(t.Context(), table, store.Op{Kind: store.Put, Key: rec.Key, Value: rec.Value, Version: rec.Version})
						check(t, err)
					}
				}
				time.Sleep(2 * sec)
				w.set(func() { w.table, s[2].faults.storeDown = table, true })

				time.Sleep(beatEvery + 10*ms)
				wantErr(t, s[0].Lease().Wait(w.within(ms)), ErrLeaseEnded)
				<-s[0].Evicted()
				if s[2].Lease().Holds(time.Now()) {
					t.Error("one silo may rejoin while another holds a forgotten lease")
				}
				w.set(func() { s[2].faults.storeDown = false })
				for _, old := range s {
					<-old.Evicted()
					old.kill()
				}
				w.set(func() {
					if !restore {
						w.roster = new(roster)
						clear(w.views)
					}
				})
				w.settles(0, 10*ms, w.join(0), w.join(1))
			})
		})
	}
}

func TestLogThatDivergedIsNotFollowed(t *testing.T) {
	l := ledger{memory.New().Control(), "p"}
	r := new(roster)
	for range 3 {
		check(t, l.log(t.Context(), proposal{base: r}))
		rosters, err := l.since(t.Context(), r)
		check(t, err)
		r = rosters[0]
	}
	_, err := l.since(t.Context(), &roster{Epoch: r.Epoch, Revision: 2, Version: 99})
	wantErr(t, err, errReplaced)
}

func TestHundredSilos(t *testing.T) {
	simulate(t, func(w *world) {
		var s []*silo
		var all sync.WaitGroup
		for i := range 100 {
			joiner := w.create(i)
			s = append(s, joiner)
			all.Go(func() { check(t, joiner.Join(w.within(10*sec))) })
		}
		all.Wait()
		w.settles(0, 10*ms, s...)
		load := func(phase string, requests, bytes, asks int64) {
			t.Helper()
			var r, b, a int64
			for _, s := range s {
				r, b, a = max(r, s.requests.Swap(0)), max(b, s.bytes.Swap(0)), max(a, s.asks.Swap(0))
			}
			t.Logf("%s: the busiest silo made %d store requests, read %d bytes and sent %d messages", phase, r, b, a)
			if r > requests || b > bytes || a > asks {
				t.Errorf("%s: the limits are %d, %d and %d", phase, requests, bytes, asks)
			}
		}
		load("100 joins", 600, 100_000, 400)
		time.Sleep(5 * sec)
		load("5 s at rest", 35, 3000, 18)

		for _, rec := range w.rows() {
			if n := bytes.Count(rec.Value, []byte("Deposit")); n > 1 {
				t.Errorf("%q holds %d copies of the manifest", rec.Key, n)
			}
		}

		for _, leaver := range s[60:] {
			all.Go(func() { check(t, leaver.Leave(w.within(5*sec))) })
		}
		all.Wait()
		w.settles(0, 10*ms, s[:60]...)
		load("40 leaves", 300, 50_000, 150)

		// Most of these have no live neighbour to watch them.
		for _, dead := range s[5:60] {
			dead.vanish()
		}
		w.settles(9*sec, 12*sec, s[:5]...)
		synctest.Wait()
		for _, s := range s {
			if s.skipped {
				t.Errorf("%v skipped a view", s.id)
			}
		}
	})
}

// The race detector sees a Leave that waits for loops which Join is still starting.
func TestLeaveThatRacesJoinLeavesNoMember(t *testing.T) {
	simulate(t, func(w *world) {
		member := w.join(0)
		for range 200 {
			s, ctx := w.create(1), w.within(time.Minute)
			var race sync.WaitGroup
			race.Go(func() { _ = s.Join(ctx) })
			race.Go(func() { _ = s.Leave(ctx) })
			race.Wait()
			if s.Lease().Holds(time.Now()) {
				t.Fatal("a silo that has left holds a lease")
			}
		}
		w.endures(member)
	})
}
