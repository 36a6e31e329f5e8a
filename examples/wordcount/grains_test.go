package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

type next = func(context.Context) error

// withJob runs fn once a worker has counted text. The first flush goes through
// firstFlush.
func withJob(t *testing.T, text string, firstFlush func(context.Context, next) error, fn func(*testing.T, *granarytest.Cluster, *job)) {
	var flushed atomic.Bool
	filter := func(ctx context.Context, call granary.Call, next next) error {
		if call.Method == "Add" && !flushed.Swap(true) {
			return firstFlush(ctx, next)
		}
		return next(ctx)
	}
	config := granarytest.Config{
		Grains:    []granary.GrainType{HostTotal(NewTotal)},
		Configure: func(c *granary.Config) { c.Outgoing = []granary.Filter{filter} },
	}
	granarytest.Run(t, config, func(t *testing.T, c *granarytest.Cluster) {
		c.Add(HostCounter(NewCounter, granary.StatelessWorker(1)))
		j := newJob(t.Context(), c.Silo(0))
		_, err := j.readTree(tree(t, map[string]string{"file": text}), io.Discard)
		check(t, err)
		fn(t, c, j)
	})
}

func pass(ctx context.Context, next next) error { return next(ctx) }

func wantTop(t *testing.T, j *job, want ...Entry) {
	t.Helper()
	if got, err := j.top(t.Context(), len(want)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestWorkerFlushesOnItsTimerAndTheTotalStays(t *testing.T) {
	withJob(t, "a b a", pass, func(t *testing.T, _ *granarytest.Cluster, j *job) {
		time.Sleep(flushEvery + time.Millisecond)
		wantTop(t, j, Entry{"a", 2}, Entry{"b", 1})
		time.Sleep(20 * time.Minute)
		wantTop(t, j, Entry{"a", 2}, Entry{"b", 1})
	})
}

func TestFullWorkerFlushesAtOnce(t *testing.T) {
	var text strings.Builder
	for letter := range "abcdefgh" {
		fmt.Fprintln(&text, strings.Repeat(string(rune('a'+letter)), flushBytes/8))
	}
	withJob(t, text.String(), pass, func(t *testing.T, _ *granarytest.Cluster, j *job) { wantTop(t, j) })
}

func TestFailedFlushIsMadeGoodOrNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		arrives, lost bool
		err           error
	}{
		"refused":      {err: granary.ErrNotRun},
		"reply lost":   {err: granary.ErrUnknownOutcome, arrives: true},
		"request lost": {err: granary.ErrUnknownOutcome, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			fail := func(ctx context.Context, next next) error {
				if c.arrives {
					_ = next(ctx) // the reply that is lost
				}
				return c.err
			}
			withJob(t, "a b a", fail, func(t *testing.T, cluster *granarytest.Cluster, j *job) {
				time.Sleep(flushEvery + time.Millisecond)
				cluster.Stop(cluster.Silo(1))
				if !c.lost {
					wantTop(t, j, Entry{"a", 2}, Entry{"b", 1})
				} else if top, err := j.top(t.Context(), 2); err == nil || !strings.Contains(err.Error(), "counts were lost") {
					t.Errorf("got %v, %v; want the loss reported", top, err)
				}
			})
		})
	}
}
