package main

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

// cluster returns three silos on which each read of an item first calls before.
func cluster(before func(context.Context) error) granarytest.Config {
	filter := func(ctx context.Context, call granary.Call, next func(context.Context) error) error {
		if call.Grain.Type == "Item" && call.Method == "Price" {
			if err := before(ctx); err != nil {
				return err
			}
		}
		return next(ctx)
	}
	return granarytest.Config{
		Silos: siloCount, Grains: grains(),
		Configure: func(c *granary.Config) { c.Outgoing = []granary.Filter{filter} },
	}
}

// staleness sets the price to the time in milliseconds, once a millisecond for a
// second, so that each read shows its own age. It returns the greatest.
func staleness(t *testing.T, c *granarytest.Cluster) (worst time.Duration) {
	t.Helper()
	began := time.Now()
	for ; time.Since(began) < time.Second; time.Sleep(time.Millisecond) {
		synctest.Wait() // for a refresh that is due at this instant
		now := time.Since(began).Milliseconds()
		if err := GetItem(c.Silo(0), hotKey).SetPrice(t.Context(), now); err != nil {
			t.Fatal(err)
		}
		for i := range siloCount {
			price, err := GetCache(c.Silo(i), hotKey).Price(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			worst = max(worst, time.Duration(now-price)*time.Millisecond)
		}
	}
	return worst
}

func TestCopiesAreAtMostOneRefreshOld(t *testing.T) {
	var itemReads atomic.Int64
	count := func(context.Context) error {
		itemReads.Add(1)
		return nil
	}
	granarytest.Run(t, cluster(count), func(t *testing.T, c *granarytest.Cluster) {
		if worst := staleness(t, c); worst != refreshEvery {
			t.Errorf("the stalest read was %v old, want %v", worst, refreshEvery)
		}
		if got, most := itemReads.Load(), int64(siloCount*(1+time.Second/refreshEvery)); got > most {
			t.Errorf("%d reads reached the item, want at most %d", got, most)
		}
	})
}

func TestBoundHoldsWhenRefreshesAreSlow(t *testing.T) {
	delay := func(ctx context.Context) error { return granary.Sleep(ctx, 170*time.Millisecond) }
	granarytest.Run(t, cluster(delay), func(t *testing.T, c *granarytest.Cluster) {
		if worst := staleness(t, c); worst > maxAge {
			t.Errorf("the stalest read was %v old, want at most %v", worst, maxAge)
		}
	})
}

func TestReadFailsRatherThanBreakTheBound(t *testing.T) {
	var down atomic.Bool
	errDown := errors.New("the item is down")
	refuse := func(context.Context) error {
		if down.Load() {
			return errDown
		}
		return nil
	}
	granarytest.Run(t, cluster(refuse), func(t *testing.T, c *granarytest.Cluster) {
		readAfter := func(d time.Duration) error {
			time.Sleep(d)
			_, err := GetCache(c.Silo(1), hotKey).Price(t.Context())
			return err
		}
		if err := readAfter(0); err != nil {
			t.Fatal(err)
		}
		down.Store(true)
		if err := readAfter(maxAge); err != nil {
			t.Errorf("within the bound: %v", err)
		}
		if err := readAfter(time.Millisecond); err == nil || !strings.Contains(err.Error(), errDown.Error()) {
			t.Errorf("past the bound: got error %v, want %v", err, errDown)
		}
		down.Store(false)
		if err := readAfter(0); err != nil {
			t.Errorf("with the item back: %v", err)
		}
	})
}

func TestProgramReportsTheReadsSpared(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), 300*time.Millisecond, &out); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`^\d+ reads on 3 silos.*\n\d+ reached .* spared -?\d+\n$`).MatchString(out.String()) {
		t.Errorf("got\n%s", out.String())
	}
}
