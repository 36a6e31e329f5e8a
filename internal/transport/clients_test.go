package transport

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/fault"
)

func asClient(cfg *Config) { cfg.Client = true }

func TestClientsAreLimited(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.start("silo", func(cfg *Config) { cfg.MaxClients = 1 })
		first, second := w.start("first", asClient), w.start("second", asClient)
		w.echoes(first.dial(s))
		_, err := second.Conn(w.Context(), s.id)
		w.fails(err, ErrNotSent, fault.ErrOverloaded, "limit of 1 clients")
		w.echoes(w.start("peer").dial(s))

		first.kill()
		time.Sleep(2 * redialDelay)
		w.echoes(second.dial(s))
	})
}

func TestOnlyASilentClientIsCutOff(t *testing.T) {
	inBubble(t, func(w *world) {
		s, idle, silent := w.start("silo"), w.start("idle", asClient), w.start("silent", asClient)
		kept := idle.dial(s)
		w.echoes(silent.dial(s))
		w.sim.Isolate(silent.host)
		time.Sleep((silentPulses + 1) * pulseEvery)
		synctest.Wait()
		if open := len(s.connections()); open != 1 || len(s.lost) > 0 || s.logs.String() != "" {
			w.Fatalf("the silo has %d connections, has lost %d peers, and logged %q; want 1, none and nothing", open, len(s.lost), &s.logs)
		}
		time.Sleep(time.Hour)
		w.echoes(kept)
	})
}
