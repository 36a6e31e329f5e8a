package router

import (
	"sync/atomic"
	"time"
)

// A pace remembers whether a method has been quick enough to run in between the
// reads of a connection. It counts the quick runs that it still has to show.
type pace struct{ owed atomic.Int32 }

const (
	quickRun = 50 * time.Microsecond
	// probation is how many quick runs make up for a slow one.
	probation = 32
)

func newPace() *pace {
	p := new(pace)
	p.owed.Store(probation)
	return p
}

func (p *pace) quick() bool { return p.owed.Load() <= 0 }

func (p *pace) note(took time.Duration) {
	if took > quickRun {
		p.owed.Store(probation)
	} else if !p.quick() {
		p.owed.Add(-1)
	}
}
