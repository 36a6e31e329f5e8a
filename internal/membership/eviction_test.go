package membership

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestEvictionTimes(t *testing.T) {
	for name, c := range map[string]struct {
		locks           bool
		fault           func(*silo)
		soonest, latest time.Duration
	}{
		"killed on this machine": {true, (*silo).kill, 0, 20 * ms},
		"killed elsewhere":       {false, (*silo).kill, 2800 * ms, 3900 * ms},
		"machine lost":           {false, (*silo).vanish, 9500 * ms, 10600 * ms},
		"frozen on this machine": {true, func(s *silo) { s.pause(15 * sec) }, 9500 * ms, 10600 * ms},
		"cut from the store":     {true, func(s *silo) { s.w.set(func() { s.faults.storeDown = true }) }, 9500 * ms, 10600 * ms},
		"refusing, with a lease": {true, func(s *silo) { s.w.set(func() { s.faults.storeDown, s.faults.refuses = true, true }) }, 2800 * ms, 3900 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			for phase := range 5 {
				simulate(t, func(w *world) {
					if c.locks {
						w.lockDir = privateDir(t)
					}
					s := w.start(5)
					time.Sleep(time.Duration(phase) * 110 * ms)
					c.fault(s[0])
					w.settles(c.soonest, c.latest, s[1:]...)
				})
			}
		})
	}
}

func TestRestartAfterEverySiloDied(t *testing.T) {
	for name, c := range map[string]struct {
		locks  bool
		fault  func(*silo)
		within time.Duration
	}{
		"lock files": {true, (*silo).vanish, 20 * ms},
		"refused":    {false, (*silo).kill, 3400 * ms},
		"silent":     {false, (*silo).vanish, 10100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				if c.locks {
					w.lockDir = privateDir(t)
				}
				for _, s := range w.start(8) {
					c.fault(s)
				}
				began := time.Now()
				s := w.join(0)
				if took := time.Since(began); took > c.within {
					t.Errorf("the join took %v", took)
				}
				w.settles(0, 0, s)
			})
		})
	}
}

func TestRestartsLeaveNothingAndALongSleeperEvictsNobody(t *testing.T) {
	simulate(t, func(w *world) {
		w.lockDir = privateDir(t)
		s := w.start(3)
		sleeper := s[2]
		sleeper.pause(20 * sec)
		w.settles(0, 11*sec, s[:2]...)
		for range 50 {
			s[1].kill()
			s[1] = w.join(1)
		}
		if rows := len(w.rows()); w.heartbeatRows() != 2 || rows > logKept+4 {
			t.Errorf("the store has %d rows, %d of them heartbeats", rows, w.heartbeatRows())
		}

		w.cut(s[2:], s[:2])
		sleeper.Suspect(s[0].id)
		<-sleeper.Evicted()
		sleeper.Close()
		w.heal()
		s[2] = w.join(2)
		w.endures(s...)
		for _, s := range s {
			check(t, s.Leave(w.within(sec)))
		}
		if files, _ := os.ReadDir(w.lockDir); len(files) > 0 || w.heartbeatRows() > 0 {
			t.Errorf("%d lock files and %d heartbeats are left", len(files), w.heartbeatRows())
		}
	})
}

func TestMemberFarBehindSkipsToTheSnapshot(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(2)
		w.set(func() { s[1].faults.storeDown = true })
		for i := range logKept {
			check(t, w.join(2+i).Leave(w.within(sec)))
		}
		w.set(func() { s[1].faults.storeDown = false })
		v, err := s[1].AtLeast(w.within(sec), 2+2*logKept)
		if err != nil || len(v.Members) != 2 {
			t.Errorf("AtLeast = %+v, %v", v, err)
		}
		w.endures(s...)
	})
}

func TestEvictionWaitsForTheFenceAndOutlivesItsAuthor(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(2)
		w.set(func() { s[0].faults.fenceFails = true })
		s[1].kill()
		time.Sleep(20 * sec)
		if len(s[0].View().Members) != 2 || w.heartbeatRows() != 1 {
			t.Fatal("the dead silo should be barred, and still in the view")
		}
		s[0].kill()
		w.settles(0, 0, w.join(2))
	})
}

func TestStoreOutageEvictsNobody(t *testing.T) {
	for name, f := range map[string]faults{"down": {storeDown: true}, "read-only": {writesDown: true}, "hanging": {storeHangs: true}} {
		for _, length := range []time.Duration{2 * sec, 3200 * ms, 9900 * ms, time.Minute} {
			t.Run(fmt.Sprint(name, length), func(t *testing.T) {
				simulate(t, func(w *world) {
					s := w.start(4)
					// The last silo is the slowest to find the store again.
					w.set(func() { w.faults, s[3].faults.storeDown = f, true })
					time.Sleep(length)
					if length > leaseLength && s[0].Lease().Holds(time.Now()) {
						t.Error("a lease outlived its heartbeat")
					}
					w.set(func() { w.faults = faults{} })
					check(t, s[0].Lease().Wait(w.within(4*sec)))
					time.Sleep(2 * sec)
					w.set(func() { s[3].faults.storeDown = false })
					w.endures(s...)
				})
			})
		}
	}
}

func TestLostAndLateHeartbeatsCostNoLease(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(3)
		w.set(func() { w.faults.flaky = 0.2 })
		for range 600 {
			time.Sleep(100 * ms)
			w.settles(0, 0, s...)
		}
		s[0].vanish()
		w.settles(9*sec, 15*sec, s[1:]...)
	})
}

func TestLeaseRunsFromWhenTheHeartbeatWasSent(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.join(0)
		w.set(func() { s.faults.slow = 900 * ms })
		time.Sleep(5 * sec)
		w.set(func() { s.faults.storeDown = true })
		time.Sleep(leaseLength)
		if s.Lease().Holds(time.Now()) {
			t.Error("a slow reply lengthened the lease")
		}
	})
}

func TestSlowStoreStillRenews(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(3)
		w.set(func() { w.faults.slow = 1200 * ms })
		w.endures(s...)
	})
}

func TestPausesEvictNobody(t *testing.T) {
	t.Run("one silo, again and again", func(t *testing.T) {
		simulate(t, func(w *world) {
			s := w.start(4)
			for range 8 {
				s[1].pause(8 * sec)
				s[0].Suspect(s[1].id)
				time.Sleep(9 * sec)
			}
			w.endures(s...)
		})
	})
	t.Run("all, waking one by one", func(t *testing.T) {
		simulate(t, func(w *world) {
			s := w.start(4)
			for i, s := range s {
				s.pause(time.Minute + time.Duration(i)*2*sec)
			}
			time.Sleep(time.Minute)
			w.endures(s...)
		})
	})
}

func TestPartitions(t *testing.T) {
	for name, c := range map[string]struct {
		size     int
		from, to []int
		oneWay   bool
		stay     []int
	}{
		"larger side first":   {5, []int{0, 1, 2}, []int{3, 4}, false, []int{0, 1, 2}},
		"larger side last":    {5, []int{0, 1}, []int{2, 3, 4}, false, []int{2, 3, 4}},
		"beyond neighbours":   {11, []int{0, 1, 2, 3, 4}, []int{5, 6, 7, 8, 9, 10}, false, []int{5, 6, 7, 8, 9, 10}},
		"tie":                 {4, []int{0, 2}, []int{1, 3}, false, []int{0, 2}},
		"pair":                {2, []int{0}, []int{1}, false, []int{0}},
		"one cannot send":     {4, []int{0}, []int{1, 2, 3}, true, []int{1, 2, 3}},
		"one cannot receive":  {4, []int{1, 2, 3}, []int{0}, true, []int{1, 2, 3}},
		"one link, far apart": {9, []int{1}, []int{7}, true, []int{0, 1, 2, 3, 4, 5, 6, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				s := w.start(c.size)
				pick := func(numbers []int) (silos []*silo) {
					for _, i := range numbers {
						silos = append(silos, s[i])
					}
					return silos
				}
				if w.cut(pick(c.from), pick(c.to)); !c.oneWay {
					w.cut(pick(c.to), pick(c.from))
				}
				s[c.from[0]].Suspect(s[c.to[0]].id)
				w.settles(silenceLimit, 25*sec, pick(c.stay)...)
				w.endures(pick(c.stay)...)
				w.heal()
				for i := range s {
					if !slices.Contains(c.stay, i) {
						<-s[i].Evicted()
						s[i].Close()
						s[i] = w.join(i)
					}
				}
				w.settles(0, 10*ms, s...)
			})
		})
	}
}

func TestShortPartitionEvictsNobody(t *testing.T) {
	for _, length := range []time.Duration{2 * sec, 6 * sec, 9 * sec} {
		simulate(t, func(w *world) {
			s := w.start(5)
			w.cut(s[:2], s[2:])
			w.cut(s[2:], s[:2])
			time.Sleep(length)
			w.heal()
			w.endures(s...)
			if s[0].roster.Load().Survey != nil {
				t.Error("the survey goes on")
			}
		})
	}
}

// The barred silo loses the store at the moment of the bar, so only time ends
// its lease.
func TestBarredSiloKeepsItsPlaceUntilItsLeaseIsOver(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(3)
		w.cut(s[:2], s[2:])
		for w.heartbeatRows() == 3 {
			time.Sleep(ms)
		}
		w.set(func() { s[2].faults.storeDown = true })
		if !s[2].Lease().Holds(time.Now()) {
			t.Fatal("the barred silo has already noticed")
		}
		w.settles(leaseLength, 4*sec, s[:2]...)
	})
}

var seeds = flag.Int("seeds", 25, "how many seeds TestRandomFaults runs")

func TestRandomFaults(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulateSeed(t, seed, randomFaults) })
	}
}

func randomFaults(w *world) {
	pick := func(n int) (i int) {
		w.set(func() { i = w.rand.IntN(n) })
		return i
	}
	if pick(3) == 0 {
		w.lockDir = privateDir(w.t)
	}
	s := w.start(3 + pick(4))
	over := func(s *silo) bool { return closed(s.Evicted()) || s.open.Err() != nil }
	for range 25 {
		i, length := pick(len(s)), time.Duration(pick(14000))*ms
		victim := s[i]
		switch pick(12) {
		case 0:
			w.tasks.Go(victim.kill)
		case 1:
			w.tasks.Go(victim.vanish)
		case 2:
			ctx := w.within(length)
			w.tasks.Go(func() { _, _ = victim.Drain(ctx), victim.Leave(ctx) })
		case 3:
			victim.pause(length)
		case 4:
			w.cut(s[:i], s[i:])
		case 5:
			w.cut(s[i:i+1], s[:pick(len(s))])
		case 6:
			w.set(func() { victim.faults.storeDown, victim.faults.refuses = true, length > 7*sec })
		case 7:
			w.set(func() { w.faults = faults{flaky: 0.25} })
		case 8:
			w.set(func() { w.faults = faults{writesDown: length > 9*sec, fenceFails: length < 5*sec, slow: length / 10} })
		case 9:
			w.heal()
		default:
			w.set(func() { w.faults, victim.faults.storeDown, victim.faults.refuses = faults{}, false, false })
		}
		time.Sleep(time.Duration(pick(5000)) * ms)
		for i, old := range s {
			if over(old) {
				joiner, ctx := w.create(i), w.within(length)
				s[i] = joiner
				w.tasks.Go(old.Close)
				w.tasks.Go(func() { _ = joiner.Join(ctx) })
			}
		}
	}

	w.heal()
	w.set(func() {
		w.faults = faults{}
		for _, s := range s {
			s.faults = faults{}
		}
	})
	time.Sleep(30 * sec)
	for i := range s {
		if over(s[i]) {
			s[i].Close()
			s[i] = w.join(i)
		}
	}
	w.settles(0, sec, s...)
	if rows := w.heartbeatRows(); rows != len(s) {
		w.t.Errorf("%d silos have %d heartbeats", len(s), rows)
	}
}
