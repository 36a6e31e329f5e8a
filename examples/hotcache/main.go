// Hotcache shows how to scale out the reads of one hot grain.
//
//	go run ./examples/hotcache
//
// Stateless workers on three silos serve a price from memory and refresh it by
// timer, while the price keeps changing. After two seconds it prints how many
// reads the item's own grain was spared.
//
// The grains are in grains.go: read that first.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

const (
	siloCount   = 3
	hotKey      = "umbrella"
	changeEvery = 50 * time.Millisecond
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "usage: hotcache\nReads one item through caches for two seconds. It takes no arguments.")
		os.Exit(2)
	}
	if err := run(context.Background(), 2*time.Second, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "hotcache:", err)
		os.Exit(1)
	}
}

func grains() []granary.GrainType {
	return []granary.GrainType{HostItem(NewItem), HostCache(NewCache, granary.StatelessWorker(0))}
}

func run(ctx context.Context, d time.Duration, out io.Writer) (err error) {
	var itemReads atomic.Int64
	countItemReads := func(ctx context.Context, call granary.Call, next func(context.Context) error) error {
		if call.Grain.Type == "Item" && call.Method == "Price" {
			itemReads.Add(1)
		}
		return next(ctx)
	}
	config := granary.Config{
		Store:    memory.New(),
		Grains:   grains(),
		Incoming: []granary.Filter{countItemReads},
		Logger:   slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	var silos []*granary.Silo
	defer func() {
		for _, silo := range silos {
			err = errors.Join(err, silo.Stop(ctx))
		}
	}()
	for range siloCount {
		silo, err := granary.Start(ctx, config)
		if err != nil {
			return err
		}
		silos = append(silos, silo)
	}

	reads, err := load(ctx, silos, time.Now().Add(d))
	if err != nil {
		return err
	}
	reached := itemReads.Load()
	_, err = fmt.Fprintf(out, "%d reads on %d silos, none more than %v stale\n%d reached the item's own grain, which was spared %d\n",
		reads, siloCount, maxAge, reached, reads-reached)
	return err
}

// load reads the price on every silo, and keeps raising it, until the end.
func load(ctx context.Context, silos []*granary.Silo, end time.Time) (int64, error) {
	var reads atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, silo := range silos {
		group.Go(func() error {
			for cache := GetCache(silo, hotKey); time.Now().Before(end); reads.Add(1) {
				if _, err := cache.Price(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		for cents := int64(1); time.Now().Before(end); cents++ {
			if err := GetItem(silos[0], hotKey).SetPrice(ctx, cents); err != nil {
				return err
			}
			time.Sleep(changeEvery)
		}
		return nil
	})
	err := group.Wait()
	return reads.Load(), err
}
