package catalog

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A Slot is one grain's place on this silo: its waiting calls and its entry in
// the directory. Successive activations share it while calls keep waiting, and
// it is removed only after the last has ended, writes included. Since a table
// has one slot for a key, and only a registered slot runs its grain, no two
// activations overlap on this silo or across the cluster.
type Slot struct {
	// Gate comes first, so that slotOf needs no pointer back.
	Gate    scheduler.Gate
	key     string
	claim   directory.Claim
	failure atomic.Pointer[failure]
	arrival atomic.Pointer[Arrival]
	// departure is set once the grain is to move.
	departure  atomic.Pointer[Wish]
	registered atomic.Bool
	// bequeathed is set once the slot has had an entry that it did not withdraw.
	bequeathed atomic.Bool
	// deleted is set while the activation that deleted the grain is ending.
	deleted atomic.Bool
}

// The build fails here if slotOf or [Of] would point into the middle of a struct.
var _ [0]byte = [unsafe.Offsetof(Slot{}.Gate) + unsafe.Offsetof(Activation{}.Seat)]byte{}

func slotOf(g *scheduler.Gate) *Slot { return (*Slot)(unsafe.Pointer(g)) }

func (s *Slot) table() *Table { return (*Table)(s.Gate.Host().(*host)) }

// ID returns the grain's identity.
func (s *Slot) ID() ident.GrainID { return ident.GrainID{Type: s.table().Name, Key: s.key} }

// Moved is the cause given to calls that came to a silo other than the grain's.
type Moved struct{ To ident.SiloID } //nolint:errname // a redirection, which never reaches a user

func (m Moved) Error() string { return "the grain lives on " + m.To.String() }

// A failure is the last of a run of failed activations.
type failure struct {
	err     error
	backoff time.Duration
	retryAt scheduler.Instant
}

const (
	firstBackoff = 10 * time.Millisecond
	lastBackoff  = 5 * time.Second
	// Calls wait out a back-off up to this long. During a longer one they get
	// the last error at once.
	longestBackoffWait = 250 * time.Millisecond
)

func (s *Slot) noteFailure(err error) {
	backoff := firstBackoff
	if last := s.failure.Load(); last != nil {
		backoff = min(2*last.backoff, lastBackoff)
	}
	s.failure.Store(&failure{err, backoff, s.table().catalog.Scheduler.Now().Add(backoff)})
}

// forgetFailure lets a slot go that stays only to remember a failure.
func (s *Slot) forgetFailure() {
	s.failure.Store(nil)
	s.Gate.Review()
}

// host is the side of a Table that its gates see.
type host Table

func (*host) Name(g *scheduler.Gate) string { return slotOf(g).ID().String() }

func (*host) Crash(r *scheduler.Request, recovered any) { Of(r.Seat()).Crash(r, recovered) }

func (h *host) Grow(g *scheduler.Gate, first bool) *scheduler.Seat {
	s, c := slotOf(g), h.catalog
	if f := s.failure.Load(); f != nil && !first && c.Scheduler.Now() < f.retryAt {
		return nil // the pool makes do until a sweep asks again
	}
	stopping := c.stop.Load() != nil
	if c.life.Err() != nil || stopping && !c.mayRevive(s) {
		return nil
	}
	a := &Activation{slot: s, late: stopping}
	a.Seat.Init(g)
	c.begun.Add(1)
	h.seated.Add(1)
	c.Scheduler.Pool.Go((*opener)(a))
	return &a.Seat
}

func (h *host) Drained(seat *scheduler.Seat) {
	a := Of(seat)
	a.stage.Store(deactivating)
	h.catalog.ending.Add(1)
	h.catalog.Scheduler.Pool.Go((*closer)(a))
}

func (h *host) Vacated(g *scheduler.Gate) error {
	s, c := slotOf(g), h.catalog
	aborted := c.life.Err() != nil
	if f := s.failure.Load(); f != nil && !aborted && c.stop.Load() == nil &&
		c.Scheduler.Now() < f.retryAt.Add(lastBackoff) {
		return nil // it stays, to remember its back-off
	}
	// After an abort the grain's code may still be running, so its entry stays
	// until the silo is out of the view. A stopping silo registers nothing anew, so
	// it must itself remove a stale entry, which may be what sent a call here.
	stopping := c.stop.Load() != nil && h.Workers == 0
	if (s.registered.Swap(false) || s.bequeathed.Load() || stopping) && !aborted {
		s.table().Registry.Unregister(s.ID(), &s.claim)
	}
	s.table().slots.Delete(s.key)
	if c.Spent(s.ID()) {
		return fault.ErrStopped
	}
	return scheduler.ErrClosed
}
