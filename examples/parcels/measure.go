package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// measure makes calls 0 to total-1, several at once, with a progress line, and
// prints their rate and latencies. It stops at the first error.
func measure(ctx context.Context, verb, noun string, total, callers int, call func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next, done atomic.Int64
	endProgress := showProgress(func() string {
		return fmt.Sprintf("%s %s of %s %s", verb, commas(int(done.Load())), commas(total), noun)
	})

	latencies := make([]time.Duration, total)
	start := time.Now()
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for i := int(next.Add(1) - 1); i < total && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				began := time.Now()
				if err := call(ctx, i); err != nil {
					fail(err)
				}
				latencies[i] = time.Since(began)
				done.Add(1)
			}
		})
	}
	wg.Wait()
	elapsed := max(time.Since(start), time.Microsecond) // a coarse clock may not have moved
	endProgress()
	if err := context.Cause(ctx); err != nil {
		return err
	}

	slices.Sort(latencies)
	percentile := func(p int) float64 { return latencies[(total-1)*p/100].Seconds() * 1000 }
	fmt.Printf("%s %s %s in %.2f s: %s a second\n", verb, commas(total), noun, elapsed.Seconds(), commas(int(float64(total)/elapsed.Seconds())))
	fmt.Printf("  latency with %s calls in flight: median %.1f ms, 99th percentile %.1f ms, longest %.1f ms\n",
		commas(min(callers, total)), percentile(50), percentile(99), percentile(100))
	return nil
}

// showProgress prints status until end is called: on a terminal in one line
// that it rewrites, and elsewhere in a plain line now and then.
func showProgress(status func() string) (end func()) {
	period, format := 2*time.Second, "%s\n"
	info, err := os.Stdout.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	if terminal {
		period, format = 100*time.Millisecond, "\r%s"
	}
	fmt.Printf(format, status())
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-time.After(period):
				fmt.Printf(format, status())
			case <-stop:
				return
			}
		}
	})
	return func() {
		close(stop)
		wg.Wait()
		if terminal {
			fmt.Printf("\r%*s\r", len(status())+len("^C"), "")
		}
	}
}

// commas writes 100000 as 100,000.
func commas(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
