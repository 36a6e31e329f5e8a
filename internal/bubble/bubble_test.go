package bubble

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// With -race and several processors, this crashes in a bare bubble.
func TestTimersThatAreDueTogether(t *testing.T) {
	const goroutines, rounds = 8, 20_000
	processors := runtime.GOMAXPROCS(0)
	var fired atomic.Int64
	Test(t, func(*testing.T) {
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range rounds {
					<-time.After(0)
					fired.Add(1)
				}
			})
		}
		all.Wait()
	})
	if got := runtime.GOMAXPROCS(0); got != processors || fired.Load() != goroutines*rounds {
		t.Errorf("%d timers fired, and %d of %d processors are left", fired.Load(), got, processors)
	}
}
