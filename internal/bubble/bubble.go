// Package bubble runs a test in virtual time, safely also under the race detector.
package bubble

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is [synctest.Test]. Under the race detector, the process keeps to one processor
// while any bubble is open.
//
// In Go 1.26 all timers of a bubble share one context of the detector, and a timer that
// is already due runs on the goroutine that meets it. Two at once corrupt the context,
// which crashes the test. The detector goes by the order of events, so it still finds
// races on one processor.
func Test(t *testing.T, fn func(*testing.T)) {
	t.Helper()
	if Racing() {
		defer confine()()
	}
	synctest.Test(t, fn) //nolint:forbidigo // the one place
}

// Racing reports whether the race detector is on.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var confined struct {
	sync.Mutex
	bubbles int
	// processors is what the last of them restores.
	processors int
}

func confine() (release func()) {
	confined.Lock()
	defer confined.Unlock()
	if confined.bubbles++; confined.bubbles == 1 {
		confined.processors = runtime.GOMAXPROCS(1)
	}
	return func() {
		confined.Lock()
		defer confined.Unlock()
		if confined.bubbles--; confined.bubbles == 0 {
			runtime.GOMAXPROCS(confined.processors)
		}
	}
}
