package gopool

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/granary/granary/internal/bubble"
)

// The bubble fails a test that leaves a goroutine behind.
func TestNoTaskWaitsForAnother(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var pool Pool
		for range 3 { // on new goroutines, then on idle ones
			var started atomic.Int32
			release := make(chan struct{})
			for i := range 3000 {
				pool.Go(Func(func() {
					started.Add(1)
					switch i % 3 {
					case 0:
						<-release
					case 1:
						runtime.Goexit()
					}
				}))
			}
			if synctest.Wait(); started.Load() != 3000 {
				t.Errorf("%d of 3000 tasks have started", started.Load())
			}
			close(release)
			synctest.Wait()
			pool.Trim()
		}
		pool.Close(t.Context())
		pool.Go(Func(func() {}))
	})
}

func TestTrimEndsOnlyGoroutinesThatStayedIdle(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var pool Pool
		defer pool.Close(t.Context())
		for _, want := range []int{10, 1, 0} {
			release := make(chan struct{})
			for range want {
				pool.Go(Func(func() { <-release }))
			}
			synctest.Wait()
			close(release)
			synctest.Wait()
			pool.Trim()
			if synctest.Wait(); pool.crews.Mine().live != want {
				t.Errorf("%d goroutines stay after %d were used", pool.crews.Mine().live, want)
			}
		}
	})
}
