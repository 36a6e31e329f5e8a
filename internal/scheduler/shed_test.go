package scheduler

import (
	"runtime"
	"testing"
	"time"

	"github.com/granary/granary/internal/gopool"
)

func TestLateCallGivesWayToACrowdedPool(t *testing.T) {
	// With one core, tasks stay queued for as long as this goroutine runs.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const ms = Instant(time.Millisecond)
	for _, c := range []struct {
		name         string
		tasks        int
		newest, late Instant
		want         bool
	}{
		{"lasting overload", crowdedPool, 300 * ms, 50 * ms, true},
		{"few tasks", crowdedPool - 1, 300 * ms, 50 * ms, false},
		{"calls that came together", crowdedPool, 50 * ms, 50 * ms, false},
		{"one stall", crowdedPool, 300 * ms, 49 * ms, false},
	} {
		for settled := false; !settled; {
			s := New(Config{Pool: new(gopool.Pool)})
			r := &Request{deadline: 400 * ms, seat: &Seat{gate: &Gate{Rules: s.NewRules(nil, 1)}}}
			s.noteArrival(c.newest)
			for range c.tasks {
				s.Pool.Go(gopool.Func(func() {}))
			}
			first, got := r.givesWay(0, 301*ms), r.givesWay(0, 301*ms+c.late)
			// If Go preempted this goroutine, the pool was not as the case has it.
			if settled = s.Pool.Queued() == c.tasks; settled && (first || got != c.want) {
				t.Errorf("%s: the first late call gives way: %v; the next: %v", c.name, first, got)
			}
			s.Pool.Close(t.Context())
		}
	}
}
