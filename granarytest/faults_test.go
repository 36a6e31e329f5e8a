package granarytest_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

func TestNoDepositIsLostOrDoubled(t *testing.T) {
	config := granarytest.Config{Silos: 3, Grains: []granary.GrainType{HostAccount(NewAccount)}}
	granarytest.Run(t, config, func(t *testing.T, c *granarytest.Cluster) {
		ada := GetAccount(c.AddCaller(), "ada")
		c.Shake(granarytest.Faults{
			NetworkDelay:    50 * time.Millisecond,
			DisconnectEvery: 5 * time.Second,
			PauseEvery:      20 * time.Second,
			StoreFaults:     0.05,
		})
		var sure, unsure int64
		for range 100 {
			if _, err := ada.Deposit(t.Context(), 1); err == nil {
				sure++
			} else if errors.Is(err, granary.ErrUnknownOutcome) {
				unsure++
			}
		}
		c.Heal()
		time.Sleep(time.Minute)

		if balance, err := ada.Deposit(t.Context(), 0); err != nil || balance < sure || balance > sure+unsure {
			t.Errorf("got %d, %v; want %d to %d", balance, err, sure, sure+unsure)
		}
	})
}

func TestEachFaultSlowsOrFailsCallsUntilHealed(t *testing.T) {
	t.Setenv("GRANARY_SEED", "1")
	for name, faults := range map[string]granarytest.Faults{
		"delay":       {NetworkDelay: time.Second},
		"disconnects": {DisconnectEvery: time.Millisecond, NetworkDelay: 5 * time.Millisecond},
		"pauses":      {PauseEvery: time.Second},
		"store":       {StoreFaults: 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			granarytest.Run(t, accounts(1), func(t *testing.T, c *granarytest.Cluster) {
				ada := GetAccount(c.AddCaller(), "ada")
				troubled := func() bool {
					for range 20 {
						time.Sleep(time.Second)
						began := time.Now()
						if _, err := ada.Deposit(t.Context(), 1); err != nil || time.Since(began) > 100*time.Millisecond {
							return true
						}
					}
					return false
				}
				if c.Shake(faults); !troubled() {
					t.Error("the fault had no effect")
				}
				c.Heal()
				if time.Sleep(time.Minute); troubled() {
					t.Error("the fault outlasted Heal")
				}
			})
		})
	}
}

func TestPauseHoldsCallsAndWritesForItsLength(t *testing.T) {
	granarytest.Run(t, accounts(1), func(t *testing.T, c *granarytest.Cluster) {
		caller := c.AddCaller()
		wantOn(granary.PlaceOn(t.Context(), caller.ID()), t, GetAccount(caller, "ada"), c.Silo(0))
		for _, paused := range []*granary.Silo{caller, c.Silo(0)} {
			began := time.Now()
			c.Pause(paused, time.Second)
			_, err := GetAccount(paused, "ada").Deposit(t.Context(), 1)
			if took := time.Since(began); err != nil || took != time.Second {
				t.Errorf("the call took %v: %v", took, err)
			}
		}
	})
}

func TestFailurePrintsItsSeed(t *testing.T) {
	if os.Getenv("FAIL_ON_PURPOSE") != "" {
		granarytest.Run(t, accounts(1), func(t *testing.T, c *granarytest.Cluster) {
			c.Shake(granarytest.Faults{})
			t.Fail()
		})
		return
	}
	for seed, want := range map[string]string{
		"42":   "GRANARY_SEED=42 go test -count=20 -run '^TestFailurePrintsItsSeed$'",
		"many": `GRANARY_SEED is "many"`,
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "FAIL_ON_PURPOSE=1", "GRANARY_SEED="+seed)
		if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("got %v and this output, which should hold %q:\n%s", err, want, output)
		}
	}
}
