package years

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

// Builds of one index. They differ only about a debt.
func signed(d *Dollars) int64   { return d.Amount }
func unsigned(d *Dollars) int64 { return max(d.Amount, -d.Amount) }

func indexOf(function func(*Dollars) int64) *granary.Index[PurseRef, int64] {
	return granary.NewIndex[PurseRef]("purse", "amount", function)
}

func indexedBy(function func(*Dollars) int64) granary.GrainType {
	return build[Dollars](indexOf(function))
}

// debtor comes after every key of fillPurses in a walk, which has shorter keys first.
const debtor = "the debtor"

// severalScans is more purses than one scan of a walk returns.
const severalScans = 600

func fillPurses(t *testing.T, s *granary.Silo, count int) {
	t.Helper()
	for i := range count {
		must(t, GetPurse(s, fmt.Sprint(i)).Add(t.Context(), 1))
	}
}

func incurDebt(t *testing.T, s *granary.Silo) {
	t.Helper()
	must(t, GetPurse(s, debtor).Add(granary.PlaceOn(t.Context(), s.ID()), -7))
}

// wantDebtor checks that the debtor is found by the value that function gives it.
func wantDebtor(t *testing.T, c granary.Caller, function func(*Dollars) int64) {
	t.Helper()
	page, err := indexOf(function).Equal(t.Context(), c, function(&Dollars{-7}), "", 10)
	must(t, err)
	if len(page.Content) != 1 || page.Content[0].Key() != debtor {
		t.Fatalf("found %v", page.Content)
	}
}

func TestChangedIndexFunctionIsFoundOutBeforeStartReturns(t *testing.T) {
	run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
		incurDebt(t, c.Silo(0))
		wantDebtor(t, replace(c, c.Silo(0), indexedBy(unsigned)), unsigned)
	})
}

func TestChangedIndexFunctionIsFoundOutByTheLastState(t *testing.T) {
	run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
		fillPurses(t, c.Silo(0), severalScans)
		incurDebt(t, c.Silo(0))
		s := replace(c, c.Silo(0), indexedBy(unsigned))
		time.Sleep(time.Second)
		wantDebtor(t, s, unsigned)
	})
}

func TestIndexWithTwoFunctionsAnswersOnlyOnceOneIsGone(t *testing.T) {
	functions := []func(*Dollars) int64{signed, unsigned}
	for stays := range functions {
		run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
			incurDebt(t, c.Silo(0))
			silos := []*granary.Silo{c.Silo(0), c.Add(indexedBy(unsigned))}
			for i, s := range slices.Repeat(silos, 5) {
				_, err := indexOf(functions[i%2]).List(t.Context(), s, "", 10)
				if !errors.Is(err, granary.ErrIndexIncomplete) {
					t.Fatalf("with both functions: %v", err)
				}
				mustSay(t, err, "other values", debtor, "IndexVersion")
			}
			c.Stop(silos[1-stays])
			wantDebtor(t, silos[stays], functions[stays])
		})
	}
}

func TestLastWritesOfAnotherIndexFunctionAreFoundOut(t *testing.T) {
	run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
		s := c.Add(indexedBy(unsigned))
		time.Sleep(time.Second)
		incurDebt(t, c.Silo(0))
		c.Kill(c.Silo(0))
		time.Sleep(time.Minute)
		wantDebtor(t, s, unsigned)
	})
}

// The old build comes back and writes a state that the new one's walk has passed.
func TestIndexFunctionThatComesAndGoesInMidWalkIsFoundOut(t *testing.T) {
	const early = "!"
	run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
		fillPurses(t, c.Silo(0), severalScans)
		must(t, GetPurse(c.Silo(0), debtor).Add(t.Context(), 2))
		reached, resume := make(chan struct{}), make(chan struct{})
		var once atomic.Bool
		held := func(d *Dollars) int64 {
			if d.Amount == 2 && !once.Swap(true) {
				close(reached)
				<-resume
			}
			return unsigned(d)
		}
		s := replace(c, c.Silo(0), indexedBy(held))
		<-reached
		old := c.Add(indexedBy(signed))
		must(t, GetPurse(old, early).Add(granary.PlaceOn(t.Context(), old.ID()), -7))
		c.Stop(old)
		close(resume)
		time.Sleep(time.Second)
		page, err := indexOf(unsigned).Equal(t.Context(), s, 7, "", 10)
		if err != nil || len(page.Content) != 1 {
			t.Fatalf("found %v, %v", page.Content, err)
		}
	})
}

func TestNewBuildWithTheSameResultsLeavesAnIndexInService(t *testing.T) {
	var applied atomic.Int64
	counted := func(d *Dollars) int64 {
		applied.Add(1)
		return d.Amount
	}
	run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
		fillPurses(t, c.Silo(0), severalScans)
		incurDebt(t, c.Silo(0))
		front := c.Connect()
		answersThroughout := func() {
			t.Helper()
			for range 200 {
				// So short a deadline would not outlast a wait for the index.
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				_, err := indexOf(signed).List(ctx, front, "", 1)
				cancel()
				must(t, err)
				time.Sleep(time.Millisecond)
			}
		}
		s := c.Add(indexedBy(counted))
		answersThroughout()
		c.Stop(c.Silo(0))
		answersThroughout()
		time.Sleep(time.Minute)
		if got := applied.Swap(0); got != 2*(severalScans+1) {
			t.Errorf("the function was applied %d times, not to each state on arrival and after the old build had left", got)
		}
		c.Add(indexedBy(counted))
		c.Stop(s)
		if time.Sleep(time.Minute); applied.Load() != 0 {
			t.Errorf("a restart of one build read %d states", applied.Load())
		}
	})
}

// No grain is called in the new build, so nothing confirms the Go type of its index.
func TestChangedIndexFunctionIsFoundOutInStatesWithARemovedField(t *testing.T) {
	never := granary.NewMultiIndex[PurseRef]("purse", "amount", func(*Money) []int64 { return nil })
	always := granary.NewMultiIndex[PurseRef]("purse", "amount", func(d *Dollars) []int64 { return []int64{d.Amount} })
	run(t, build[Money](never), func(t *testing.T, c *simcluster.Cluster) {
		incurDebt(t, c.Silo(0))
		s := replace(c, c.Silo(0), build[Dollars](always))
		if page, err := always.List(t.Context(), s, "", 10); !errors.Is(err, granary.ErrIndexIncomplete) {
			t.Fatalf("found %v, %v", page.Content, err)
		}
		_, err := GetPurse(s, debtor).Show(t.Context())
		must(t, err)
		if page, err := always.List(t.Context(), s, "", 10); err != nil || len(page.Content) != 1 {
			t.Fatalf("after a call: found %v, %v", page.Content, err)
		}
	})
}

func TestWriteOfAnotherIndexFunctionIsFoundOutWhileBothRun(t *testing.T) {
	for writer := range 2 {
		run(t, indexedBy(signed), func(t *testing.T, c *simcluster.Cluster) {
			silos := []*granary.Silo{c.Silo(0), c.Add(indexedBy(unsigned))}
			time.Sleep(150 * time.Second)
			_, err := indexOf(signed).List(t.Context(), silos[0], "", 10)
			must(t, err)
			incurDebt(t, silos[writer])
			time.Sleep(61 * time.Second)
			_, err = indexOf(signed).List(t.Context(), silos[0], "", 10)
			mustSay(t, err, "other values", debtor)
		})
	}
}

func TestStateThatANewIndexFunctionRefusesIsLogged(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	config := simcluster.Config{Grains: []granary.GrainType{indexedBy(signed)}, Configure: func(c *granary.Config) { c.Logger = logger }}
	simcluster.Run(t, config, func(t *testing.T, c *simcluster.Cluster) {
		incurDebt(t, c.Silo(0))
		wantDebtor(t, replace(c, c.Silo(0), indexedBy(func(*Dollars) int64 { panic("no debts") })), signed)
	})
	mustSay(t, errors.New(log.String()), "cannot index", debtor, "no debts")
}
