package catalog

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary/internal/scheduler"
)

// TimerOptions are a set of flags.
type TimerOptions uint8

const (
	// Interleave lets ticks run while other requests are open.
	Interleave TimerOptions = 1 << iota
	// KeepAlive makes a tick count as use of the activation.
	KeepAlive
)

// A Timer runs a function as a request of its activation. It has at most one
// tick waiting or running, so ticks neither overlap nor pile up.
type Timer struct {
	activation *Activation
	fn         func(context.Context) error
	options    TimerOptions
	repeats    bool

	// Guarded by the lock of the activation's extras.
	delay time.Duration
	clock *time.Timer
	// setting changes with every Stop and Reset, which voids a tick that was due
	// under the one before.
	setting uint64
	// due is the setting under which the timer last fired.
	due     uint64
	armed   bool
	waiting bool // a tick is in line
	running bool
}

// minPeriod keeps a repeating timer from spinning.
const minPeriod = time.Millisecond

var timerName = "timer"

// NewTimer starts a timer that fires after delay and, if it repeats, again that
// long after each tick has ended.
func (a *Activation) NewTimer(delay time.Duration, repeats bool, options TimerOptions, fn func(context.Context) error) *Timer {
	t := &Timer{activation: a, fn: fn, options: options, repeats: repeats}
	t.Reset(delay)
	return t
}

// Reset restarts the timer with a new delay. During a tick it takes effect when
// the tick ends.
func (t *Timer) Reset(delay time.Duration) {
	x := t.activation.needExtras()
	x.mu.Lock()
	defer x.mu.Unlock()
	t.disarm()
	if x.over || t.activation.stage.Load() == deactivating || t.activation.Seat.Err() != nil {
		return
	}
	if t.repeats {
		delay = max(delay, minPeriod)
	}
	if x.timers == nil {
		x.timers = map[*Timer]struct{}{}
	}
	x.timers[t] = struct{}{}
	t.delay, t.armed = delay, true
	if !t.running {
		t.wind()
	}
}

// Stop keeps any tick that has not begun from running.
func (t *Timer) Stop() {
	x := t.activation.needExtras()
	x.mu.Lock()
	defer x.mu.Unlock()
	t.disarm()
}

func (t *Timer) disarm() {
	t.setting++
	t.armed = false
	if t.clock != nil {
		t.clock.Stop()
	}
	delete(t.activation.extras.Load().timers, t)
}

func (t *Timer) wind() {
	setting := t.setting
	t.clock = time.AfterFunc(t.delay, func() { t.fire(setting) })
}

// fire puts a tick in line, unless a voided one is still there to be used.
func (t *Timer) fire(setting uint64) {
	x := t.activation.extras.Load()
	x.mu.Lock()
	submit := setting == t.setting && !t.waiting
	if setting == t.setting {
		t.due, t.waiting = setting, true
	}
	x.mu.Unlock()
	if submit {
		(&tick{timer: t}).submit()
	}
}

func (a *Activation) stopTimers() {
	x := a.extras.Load()
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.over = true
	for t := range x.timers {
		t.disarm()
	}
}

// A tick is one firing of a timer.
type tick struct {
	timer   *Timer
	request *scheduler.Request
}

func (k *tick) submit() {
	t, mode := k.timer, scheduler.Exclusive
	if t.options&Interleave != 0 || t.activation.slot.table().Reentrant {
		mode = scheduler.Interleaved
	}
	k.request = scheduler.NewTick(&timerName, mode, t.options&KeepAlive != 0)
	t.activation.Seat.SubmitTick(k.request, k)
}

// Reject has nothing to do: a tick is refused only when its activation ends.
func (k *tick) Reject(error) {}

func (k *tick) Run() {
	t, a := k.timer, k.timer.activation
	if err := k.request.Start(); err != nil {
		if errors.Is(err, context.DeadlineExceeded) { // the lease has lapsed for that long
			k.submit()
		}
		return
	}
	err := a.run(k.request, func(ctx context.Context) error {
		if !k.begin() {
			return nil
		}
		defer k.end()
		return t.fn(ctx)
	})
	if err != nil && a.Seat.Err() == nil {
		a.catalog().Logger.Warn("timer failed", "grain", a.ID(), "error", err)
	}
}

func (k *tick) begin() bool {
	t, x := k.timer, k.timer.activation.extras.Load()
	x.mu.Lock()
	defer x.mu.Unlock()
	if t.waiting = false; t.due != t.setting {
		return false
	}
	t.running = true
	if !t.repeats {
		t.disarm()
	}
	return true
}

func (k *tick) end() {
	t, x := k.timer, k.timer.activation.extras.Load()
	x.mu.Lock()
	defer x.mu.Unlock()
	t.running = false
	if t.armed {
		t.wind()
	}
}
