package sim_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestStoreFaults(t *testing.T) {
	for kind, want := range map[sim.StoreFaultKind]struct{ fails, onReturn, atLast bool }{
		sim.Delayed:     {false, true, true},
		sim.RequestLost: {true, false, false},
		sim.ReplyLost:   {true, true, true},
		sim.LandsLate:   {true, false, true},
	} {
		bubble.Test(t, func(t *testing.T) {
			shared := memory.New()
			landed := func() bool {
				found, err := shared.Control().Get(t.Context(), "k")
				return err == nil && string(found[0].Value) == "v"
			}
			path := sim.NewStore(shared)
			path.ScriptControl(sim.StoreFault{Kind: kind, Delay: time.Second})
			value := []byte("v")
			_, err := store.Apply(t.Context(), path.Control(), store.Op{Kind: store.Put, Key: "k", Value: value, Version: 1})
			clear(value)
			onReturn := landed()
			_ = path.Close()
			if errors.Is(err, sim.ErrStoreFault) != want.fails || onReturn != want.onReturn || landed() != want.atLast {
				t.Errorf("kind %d: error %v, landed on return %v and at last %v; want %+v", kind, err, onReturn, landed(), want)
			}
		})
	}
}

func TestStoreCutAndHeal(t *testing.T) {
	path := sim.NewStore(memory.New())
	path.Cut()
	if _, err := path.Data().Scan(t.Context(), store.Range{Limit: 1}); !errors.Is(err, sim.ErrStoreFault) {
		t.Errorf("while cut: %v", err)
	}
	path.Heal()
	if _, err := path.Data().Scan(t.Context(), store.Range{Limit: 1}); err != nil {
		t.Errorf("once healed: %v", err)
	}
}

func TestStoreShakeFollowsItsSeed(t *testing.T) {
	failures := func(seed uint64) (failed []bool) {
		path := sim.NewStore(memory.New())
		path.Shake(seed, 0.5, 0)
		for range 64 {
			_, err := path.Data().Get(t.Context(), "k")
			failed = append(failed, err != nil)
		}
		return failed
	}
	if first := failures(1); !slices.Equal(first, failures(1)) || slices.Equal(first, failures(2)) {
		t.Error("the faults do not follow the seed")
	}
}
