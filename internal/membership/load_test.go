package membership

import (
	"flag"
	"testing"
	"time"
)

var loadSilos = flag.Int("load", 0, "how many silos TestLoad counts the load of; 0 skips it")

// spent returns the store requests and the messages of all silos in the given
// time from an event.
func (w *world) spent(window time.Duration, event func()) (requests, asks int64) {
	for _, s := range w.all() {
		s.requests.Store(0)
		s.asks.Store(0)
	}
	over := time.After(window)
	event()
	<-over
	for _, s := range w.all() {
		requests, asks = requests+s.requests.Load(), asks+s.asks.Load()
	}
	return requests, asks
}

// A free lock file tells every silo of a crash at once, so all race to evict.
func TestOneSiloAnnouncesAnEvictionThatManyAttempt(t *testing.T) {
	const silos = 30
	simulate(t, func(w *world) {
		w.lockDir = privateDir(w.t)
		s := w.start(silos)
		w.set(func() { w.faults.slow = 5 * ms })
		_, asks := w.spent(sec, s[0].kill)
		w.settles(0, 0, s[1:]...)
		if most := int64(silos * (neighbours + 2)); asks > most {
			t.Errorf("%d silos sent %d messages; want at most %d: their pings, and one round of hints", silos, asks, most)
		}
	})
}

// TestLoad prints the counts of membership alone, for docs/scaling.md.
func TestLoad(t *testing.T) {
	if *loadSilos == 0 {
		t.Skip("-load gives the number of silos")
	}
	if *loadSilos < 5 {
		t.Fatalf("-load is %d; it takes 5 silos for each to have three neighbours after a crash", *loadSilos)
	}
	simulate(t, func(w *world) {
		const window = 5 * sec
		s := w.start(*loadSilos)
		w.set(func() { w.faults.slow = 2 * ms })
		requests, asks := w.spent(window, func() {})
		t.Logf("idle, each second: %d store requests, %d asks", requests/int64(window/sec), asks/int64(window/sec))
		measure := func(name string, event func()) {
			requests, asks := w.spent(window, event)
			w.settles(0, 0, s...)
			requestsAtRest, asksAtRest := w.spent(window, func() {})
			t.Logf("%s: %d store requests, %d asks", name, requests-requestsAtRest, asks-asksAtRest)
		}
		measure("join", func() { s = append(s, w.join(len(s))) })
		measure("stop", func() {
			check(t, s[0].Drain(w.within(window)))
			check(t, s[0].Leave(w.within(window)))
			s = s[1:]
		})
		measure("crash", func() { s[0].kill(); s = s[1:] })
		snapshot, err := w.ledger().get(w.t.Context(), w.ledger().snapshotKey())
		check(t, err)
		t.Logf("the snapshot takes %d bytes", len(snapshot.Value))
	})
}
