package acceptance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
)

var seeds = flag.Int("seeds", 40, "how many seeds each randomised test tries")

// A mix makes random requests, which check the scheduling rules from inside.
type mix struct {
	*world
	t *testing.T
	// watched holds a *watched for each activation.
	watched sync.Map
	ran     atomic.Int64
}

type watched struct {
	inTurn           atomic.Bool
	writers, readers int
}

// turn stands for a stretch of a grain's code.
func (m *mix) turn(p *puppet, rng *rand.Rand) *watched {
	v, _ := m.watched.LoadOrStore(p, new(watched))
	w := v.(*watched)
	if w.inTurn.Swap(true) {
		m.t.Errorf("two turns of %v at once", p.ID())
	}
	p.scratch++
	if rng.IntN(3) == 0 {
		time.Sleep(time.Duration(rng.IntN(5)) * time.Millisecond)
	}
	w.inTurn.Store(false)
	return w
}

// call makes one random call, and fails the test on an error that its own choices
// do not explain. Nothing here takes anywhere near the default timeout, so that
// would mean a lost wake-up, a starved request or a missed deadlock.
func (m *mix) call(ctx context.Context, from granary.Caller, rng *rand.Rand, depth int) {
	var target Puppet = GetPuppet(from, strconv.Itoa(rng.IntN(4)))
	reentrant := rng.IntN(4) == 0
	if reentrant {
		target = GetWorker(from, strconv.Itoa(rng.IntN(2)))
	}
	switch rng.IntN(8) {
	case 0:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(rng.IntN(40))*time.Millisecond)
		defer cancel()
	case 1:
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(time.Duration(rng.IntN(40))*time.Millisecond, cancel).Stop()
	}
	kind := rng.IntN(4)
	method := [...]func(context.Context, int) error{target.Do, target.Read, target.Weave, target.Tell}[kind]
	exclusive, shared := !reentrant && (kind == 0 || kind == 3), !reentrant && kind == 1
	var runs atomic.Int32
	seed, began := rng.Uint64(), time.Now()
	err := method(ctx, m.s(func(ctx context.Context, p *puppet) error {
		if runs.Add(1) > 1 {
			m.t.Error("a call ran twice")
		}
		m.serve(ctx, p, rand.New(rand.NewPCG(seed, 0)), depth, exclusive, shared)
		return nil
	}))
	expected := err == nil || errors.Is(err, granary.ErrDeadlock) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if !expected || time.Since(began) > 20*time.Second {
		m.t.Errorf("after %v: %v", time.Since(began), err)
	}
	if errors.Is(err, granary.ErrNotRun) && runs.Add(1) > 1 {
		m.t.Errorf("a call ran, yet: %v", err)
	}
}

func (m *mix) serve(ctx context.Context, p *puppet, rng *rand.Rand, depth int, exclusive, shared bool) {
	m.ran.Add(1)
	w := m.turn(p, rng)
	if exclusive && w.writers+w.readers > 0 || shared && w.writers > 0 {
		m.t.Errorf("%v admitted a request beside %d writers and %d readers", p.ID(), w.writers, w.readers)
	}
	if exclusive {
		w.writers++
		defer func() { w.writers-- }()
	} else if shared {
		w.readers++
		defer func() { w.readers-- }()
	}
	for range rng.IntN(3) {
		m.step(ctx, p, rng, depth)
		m.turn(p, rng)
	}
}

func (m *mix) step(ctx context.Context, p *puppet, rng *rand.Rand, depth int) {
	nested := func(underTurn bool) func(context.Context) error {
		rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
		return func(ctx context.Context) error {
			if depth < 2 {
				m.call(ctx, p.Grain, rng, depth+1)
			}
			if underTurn {
				m.turn(p, rng)
			}
			return nil
		}
	}
	switch rng.IntN(12) {
	case 0, 1, 2:
		_ = nested(true)(ctx)
	case 3:
		_ = granary.All(ctx, nested(true), nested(true))
	case 4:
		_ = granary.Await(ctx, nested(false))
	case 5:
		p.After(time.Duration(rng.IntN(20))*time.Millisecond, nested(true), granary.Interleave())
	case 6:
		if rng.IntN(4) == 0 {
			p.Deactivate()
		}
	default:
		_ = granary.Sleep(ctx, time.Duration(rng.IntN(10))*time.Millisecond)
	}
}

func TestRandomMixesOfAdmissionWaitsAndCancellations(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			set := setUp{workers: []granary.HostOption{granary.Reentrant()}}
			[]way{local, remote}[seed%2].run(t, set, func(t *testing.T, w *world) {
				m := &mix{world: w, t: t}
				var callers sync.WaitGroup
				for caller := range uint64(6) {
					callers.Go(func() {
						rng := rand.New(rand.NewPCG(seed, caller))
						for range 25 {
							m.call(context.Background(), w.caller, rng, 0)
						}
					})
				}
				callers.Wait()
				time.Sleep(10 * time.Second)
				wantEqual(t, "calls left waiting", w.total(func(s granary.Stats) int { return s.WaitingCalls }), 0)
				wantEqual(t, "most calls ran", m.ran.Load() > 100, true)
				check(t, w.Audit())
			})
		})
	}
}
