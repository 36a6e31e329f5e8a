package scheduler

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Stacks is a dump of every goroutine. Taking one stops the world, so it is
// taken only for a request that already looks stuck.
type Stacks string

// TakeStacks dumps the goroutines, as far as they fit a bounded buffer.
func TakeStacks() Stacks {
	const perGoroutine, least, most = 4 << 10, 1 << 20, 64 << 20
	buf := make([]byte, min(least+perGoroutine*runtime.NumGoroutine(), most))
	return "\n\n" + Stacks(buf[:runtime.Stack(buf, true)])
}

// Of returns one goroutine's stack, or "" if it is not in the dump.
func (s Stacks) Of(goroutine int64) string {
	at := strings.Index(string(s), fmt.Sprintf("\n\ngoroutine %d ", goroutine))
	if at < 0 {
		return ""
	}
	stack, _, _ := strings.Cut(string(s[at+2:]), "\n\n")
	return strings.Clone(stack)
}

// recentStacks is one dump, shared by the probes of a few sweeps.
type recentStacks struct {
	taken  Instant
	stacks func() Stacks
}

func (s *Scheduler) forgetStacks(now Instant) {
	if recent := s.stacks.Load(); recent != nil && now >= recent.taken.Add(3*SweepEvery) {
		s.stacks.Store(nil)
	}
	if shown := s.shown.Load(); shown != nil && now >= shown.taken.Add(shownStacksLife) {
		s.shown.Store(nil)
	}
}

// shownStacksLife is the least time between two pauses that operators can cause.
const shownStacksLife = 5 * time.Second

// SharedStacks returns a recent dump and its age, and takes one only if there is none.
func (s *Scheduler) SharedStacks() (Stacks, time.Duration) {
	now := s.Now()
	fresh := &recentStacks{now, sync.OnceValue(TakeStacks)}
	s.shown.CompareAndSwap(nil, fresh)
	shown := cmp.Or(s.shown.Load(), fresh)
	return shown.stacks(), time.Duration(now - shown.taken)
}

// awaitsGoroutines reports whether a goroutine is parked in a WaitGroup, as it
// is in errgroup's Wait. One that is merely slow will give up its turn in time.
func (s *Scheduler) awaitsGoroutines(goroutine int64) bool {
	fresh := &recentStacks{s.Now(), sync.OnceValue(TakeStacks)}
	s.stacks.CompareAndSwap(nil, fresh)
	status, _, _ := strings.Cut(cmp.Or(s.stacks.Load(), fresh).stacks().Of(goroutine), "\n")
	return strings.Contains(status, "[sync.WaitGroup.Wait")
}
