package inspect

import (
	"slices"
	"sync"
	"time"
)

// DeadlocksKept is how many of the latest deadlocks a silo remembers.
const DeadlocksKept = 20

// A Deadlock is a cycle of calls that was broken.
type Deadlock struct {
	At    time.Time
	Cycle string
}

// Deadlocks remembers the cycles that were broken on a silo. The zero value is ready.
type Deadlocks struct {
	mu     sync.Mutex
	total  int64
	latest []Deadlock
}

// Add records a cycle.
func (d *Deadlocks) Add(cycle error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.latest) == DeadlocksKept {
		d.latest = slices.Delete(d.latest, 0, 1)
	}
	d.latest = append(d.latest, Deadlock{time.Now().UTC(), clip(cycle.Error())})
	d.total++
}

// Total counts every cycle, forgotten or not.
func (d *Deadlocks) Total() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.total
}

func (d *Deadlocks) recent() []Deadlock {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.latest)
}

// clip bounds a text that users' code can make long.
func clip(text string) string {
	const longest = 16 << 10
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return text
}
