package observed

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store/sqlite"
)

// rollUnderLoad replaces every silo in turn, while a client calls, and then stops all.
func rollUnderLoad(t *testing.T, start func() *granary.Silo, stop func(*granary.Silo), connect func() *granary.Client, pause time.Duration) {
	silos, client := []*granary.Silo{start(), start(), start()}, connect()
	done := make(chan struct{})
	var load sync.WaitGroup
	load.Go(func() {
		for i := 0; ; i++ {
			ref := GetProbe(client, strconv.Itoa(i%20))
			if err := errors.Join(ref.Save(t.Context()), ref.Glance(t.Context()), ref.Remind(t.Context(), pause/10)); err != nil {
				t.Error(err)
			}
			select {
			case <-done:
				return
			case <-time.After(pause / 50):
			}
		}
	})
	for i, old := range silos {
		time.Sleep(pause)
		stop(old)
		silos[i] = start()
	}
	time.Sleep(pause)
	close(done)
	load.Wait()
	check(t, client.Close())
	for _, s := range silos {
		stop(s)
	}
}

func TestLogsAreQuietWhenAllIsWell(t *testing.T) {
	listen := func(t *testing.T) *slog.Logger {
		var log bytes.Buffer
		t.Cleanup(func() { want(t, "the log", log.String(), "") })
		return slog.New(slog.NewTextHandler(&log, nil))
	}
	t.Run("simulated", func(t *testing.T) {
		logger := listen(t)
		run(t, 1, func(c *granary.Config) { c.Logger = logger }, func(t *testing.T, c *simcluster.Cluster) {
			c.Stop(c.Silo(0))
			rollUnderLoad(t, func() *granary.Silo { return c.Add() }, c.Stop, c.Connect, 15*time.Second)
		})
	})
	t.Run("a tick comes due while the last silo stops", func(t *testing.T) {
		logger := listen(t)
		run(t, 1, func(c *granary.Config) { c.Logger = logger }, func(t *testing.T, c *simcluster.Cluster) {
			ref := GetProbe(c.Silo(0), "a")
			check(t, ref.Remind(t.Context(), 2*time.Second))
			go ref.Block(t.Context(), 10*time.Second) //nolint:errcheck // it only delays the stop
			time.Sleep(5 * time.Second)
			c.Stop(c.Silo(0))
		})
	})
	t.Run("real", func(t *testing.T) {
		logger := listen(t)
		db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "grains.db"))
		check(t, err)
		rollUnderLoad(t, func() *granary.Silo {
			silo, err := granary.Start(t.Context(), granary.Config{Store: db, Grains: probes(), Logger: logger})
			check(t, err)
			return silo
		}, func(s *granary.Silo) { check(t, s.Stop(t.Context())) }, func() *granary.Client {
			client, err := granary.Connect(t.Context(), granary.Config{Store: db, Logger: logger})
			check(t, err)
			return client
		}, 150*time.Millisecond)
		check(t, db.Close())
	})
}
