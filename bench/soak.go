package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
)

const (
	soakSamples = 24
	// soakGrains is small enough for caches to fill early, so that later growth is a leak.
	soakGrains = 10_000
)

var errGrowing = errors.New("keeps growing")

// A soaking is a cluster in this process. Two silos stay throughout, for leaks to gather in.
type soaking struct {
	config                granary.Config
	keys                  []string
	calls, clients, joins atomic.Int64
	streams               atomic.Uint64
}

// soak runs a mixed load with churn. It fails if a call does, or if memory or goroutines keep growing.
func soak(ctx context.Context, length time.Duration, seed uint64, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "granary-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := setup{row: new(row), dir: dir}.openStore()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	idle := granary.IdleTimeout(time.Second)
	s := &soaking{keys: (&row{grains: soakGrains, varied: true, seed: seed}).keys(), config: granary.Config{
		Store: db,
		Grains: []granary.GrainType{
			// These services are not enlisted: the tally would keep every activation.
			hostService(func(*granary.Grain, string) service { return new(serviceGrain) }, idle),
			hostRelay(relayTo(nil), idle), hostAccount(newAccount, accountsByOwner), hostAlarm(newAlarm, idle),
		},
	}}
	var standing [2]*granary.Silo
	for i := range standing {
		if standing[i], err = granary.Start(ctx, s.config); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, standing[i].Stop(context.WithoutCancel(ctx))) }()
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	group, running := errgroup.WithContext(running)
	repeat := func(fn func(*rand.Rand) error) {
		random := rand.New(rand.NewPCG(seed, s.streams.Add(1)))
		group.Go(func() (err error) {
			for err == nil && running.Err() == nil {
				err = fn(random)
			}
			return err
		})
	}
	for i := range 32 {
		repeat(func(random *rand.Rand) error { return s.call(ctx, standing[i%len(standing)], random) })
	}
	// Each sample then falls at another point of a visit.
	stay := func(random *rand.Rand) time.Duration {
		return time.Duration(random.Float64() * float64(min(length/soakSamples, 4*time.Second)))
	}
	repeat(func(random *rand.Rand) error { return s.visitAsClient(ctx, random, stay(random)/4) })
	repeat(func(random *rand.Rand) error { return s.visitAsSilo(ctx, random, stay(random)) })

	heap, goroutines := s.watch(running, length, out)
	stop()
	if err := errors.Join(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	if keepsGrowing(heap, 4<<20) {
		err = fmt.Errorf("the live heap %w", errGrowing)
	}
	if keepsGrowing(goroutines, 50) {
		err = errors.Join(err, fmt.Errorf("the number of goroutines %w", errGrowing))
	}
	return err
}

func (s *soaking) watch(ctx context.Context, length time.Duration, out io.Writer) (heap, goroutines []float64) {
	fmt.Fprint(out, "| Time | Live heap and stacks | Goroutines | Calls | Ticks | Clients | Joins |\n| --- | --- | --- | --- | --- | --- | --- |\n")
	start := time.Now()
	for i := range soakSamples {
		select {
		case <-time.After(time.Until(start.Add(length * time.Duration(i+1) / soakSamples))):
		case <-ctx.Done():
			return heap, goroutines
		}
		heap, goroutines = append(heap, liveBytes()), append(goroutines, float64(runtime.NumGoroutine()))
		fmt.Fprintf(out, "| %v | %s | %.0f | %d | %d | %d | %d |\n", time.Since(start).Round(100*time.Millisecond),
			formatBytes(heap[i]), goroutines[i], s.calls.Load(), ticks.Load(), s.clients.Load(), s.joins.Load())
	}
	return heap, goroutines
}

// keepsGrowing leaves out the first quarter as warm-up. It reports whether the least
// sample of each later quarter is above the last's, by a tenth and by slack in all.
func keepsGrowing(samples []float64, slack float64) bool {
	n := len(samples) / 4
	second, third, fourth := slices.Min(samples[n:2*n]), slices.Min(samples[2*n:3*n]), slices.Min(samples[3*n:])
	return second < third && third < fourth && fourth-second > max(second/10, slack)
}

// call does one of the things that the load is a mix of.
func (s *soaking) call(ctx context.Context, c granary.Caller, random *rand.Rand) error {
	s.calls.Add(1)
	if random.IntN(2) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Minute)
		defer cancel()
	}
	key := s.keys[random.IntN(len(s.keys))]
	switch n := random.IntN(100); {
	case n < 2:
		return getAlarm(c, key).Set(ctx, time.Now().Add(time.Duration(random.Int64N(int64(2*time.Second)))))
	case n < 10:
		return getAccount(c, key).Open(ctx, accountDetails{Owner: key, Notes: randomBytes(random, 100)})
	case n < 20:
		owner, err := getAccount(c, key).Owner(ctx)
		return expectTrue(owner == key || owner == "", err)
	case n < 30:
		return getService(c, key).Notify(ctx)
	case n < 50:
		counted, err := getRelay(c, key).Pass(ctx, key)
		return expectTrue(counted > 0, err)
	default:
		sent := randomBytes(random, 16<<random.IntN(9))
		got, err := getService(c, key).Echo(ctx, sent)
		return expectTrue(bytes.Equal(got, sent), err)
	}
}

// callFor makes at least one call.
func (s *soaking) callFor(ctx context.Context, c granary.Caller, random *rand.Rand, d time.Duration) error {
	for start := time.Now(); ; {
		if err := s.call(ctx, c, random); err != nil || time.Since(start) > d {
			return err
		}
	}
}

func (s *soaking) visitAsClient(ctx context.Context, random *rand.Rand, stay time.Duration) error {
	client, err := granary.Connect(ctx, granary.Config{Store: s.config.Store})
	if err != nil {
		return err
	}
	s.clients.Add(1)
	return errors.Join(s.callFor(ctx, client, random, stay), client.Close())
}

func (s *soaking) visitAsSilo(ctx context.Context, random *rand.Rand, stay time.Duration) error {
	silo, err := granary.Start(ctx, s.config)
	if err != nil {
		return err
	}
	s.joins.Add(1)
	return errors.Join(s.callFor(ctx, silo, random, stay), silo.Stop(context.WithoutCancel(ctx)))
}
