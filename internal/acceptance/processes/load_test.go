//go:build linux

package processes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	writersPerSilo = 3
	// A writer pauses for this long, on average, between calls. Short faults get
	// the heavy load, so that they meet calls in flight.
	heavy = 2 * time.Millisecond
	light = 150 * time.Millisecond
)

// A load writes unique entries through silos, and never repeats one.
type load struct {
	pause time.Duration
	last  atomic.Int64
	calls sync.RWMutex // read-locked by each call in flight

	mu    sync.Mutex
	ended []attempt
}

// An attempt is a write that has ended.
type attempt struct {
	Write
	Outcome
	via  *process
	took time.Duration
}

func (a attempt) String() string { return fmt.Sprintf("%+v: %+v", a.Write, a.Outcome) }

// startWriters writes through p to each ledger in turn, until p is retired.
func (l *load) startWriters(p *process, keys []string) {
	for w := range writersPerSilo {
		p.writers.Go(func() {
			for i := w * len(keys) / writersPerSilo; !p.retired.Load(); i++ {
				if err := l.write(p, keys[i%len(keys)]); err != nil && !p.killed.Load() {
					p.tb.Error(err)
					return
				}
				time.Sleep(rand.N(2 * l.pause))
			}
		})
	}
}

func (l *load) write(p *process, key string) error {
	l.calls.RLock()
	defer l.calls.RUnlock()
	a := attempt{Write: Write{Key: key, Entry: l.last.Add(1)}, via: p}
	start := time.Now()
	err := p.try("Append", a.Write, &a.Outcome)
	a.took = time.Since(start)
	if err != nil {
		a.Outcome = Outcome{Failure: err.Error()}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = append(l.ended, a)
	return err
}

// whileIdle runs fn with no write in flight.
func (l *load) whileIdle(fn func()) {
	l.calls.Lock()
	defer l.calls.Unlock()
	fn()
}

func (l *load) history() []attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.ended)
}

func (l *load) failed() []attempt {
	return slices.DeleteFunc(slices.Clone(l.history()), func(a attempt) bool { return a.Failure == "" })
}

func (l *load) longest() (d time.Duration) {
	for _, a := range l.history() {
		d = max(d, a.took)
	}
	return d
}
