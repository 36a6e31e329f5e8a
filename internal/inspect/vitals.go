package inspect

import (
	"cmp"
	"context"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/granary/granary/internal/meter"
)

// Vitals are what a silo says of itself.
type Vitals struct {
	Uptime       time.Duration
	Checks       []Check
	Activations  map[string]int
	WaitingCalls int
	Deadlocks    int64
	HeapBytes    uint64
	MemoryUsed   float64
	Goroutines   int
}

// A Check is one condition of a silo's readiness.
type Check struct {
	Name   string
	OK     bool
	Reason string
}

// healthPatience lets a silo whose store hangs say so before the asker gives up.
const healthPatience = time.Second

func (s *Service) vitals(ctx context.Context, _ struct{}) (Vitals, error) {
	ctx, cancel := context.WithTimeout(ctx, healthPatience)
	defer cancel()
	v := Vitals{
		Uptime: time.Since(s.Started), Checks: s.Health(ctx), Activations: map[string]int{},
		WaitingCalls: s.Catalog.Scheduler.Waiting(), Deadlocks: s.Deadlocks.Total(),
		HeapBytes: heapBytes(), MemoryUsed: s.Catalog.MemoryUsed(), Goroutines: runtime.NumGoroutine(),
	}
	for _, t := range s.tables {
		v.Activations[t.Name] = t.Activations()
	}
	return v, nil
}

// heapBytes returns the live heap. Until the first collection has measured that,
// all that was allocated stands in for it.
func heapBytes() uint64 {
	heap := [...]metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap[:])
	return cmp.Or(heap[0].Value.Uint64(), heap[1].Value.Uint64())
}

// WatchFor is how long a reading keeps the meter on.
const WatchFor = time.Minute

func (s *Service) readMeter(context.Context, struct{}) (meter.Snapshot, error) {
	s.Meter.Watch(WatchFor)
	return s.Meter.Snapshot(), nil
}
