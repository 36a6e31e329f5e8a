package granary

import (
	"context"
	"fmt"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/silo"
)

// SiloID identifies one life of one silo: a silo that restarts, or rejoins after
// an eviction, has a new ID. It is comparable, and can be passed in calls and kept
// in state. The zero ID names no silo.
//
//	func (SiloID) String() string // the address and a suffix, such as 10.0.0.7:4100#1x9k2m
//	func (SiloID) Addr() string   // the host:port at which peers reach the silo
//	func (SiloID) IsZero() bool
//	func (SiloID) Compare(other SiloID) int
//	func (SiloID) MarshalText() ([]byte, error)
//	func (*SiloID) UnmarshalText(text []byte) error
type SiloID = ident.SiloID

// A Caller is what a reference makes its calls from: a [*Silo], a [*Client] or
// a [*Grain].
type Caller interface{ caller }

// Embedded under these names, the router's types stay out of the documentation.
type (
	caller  = router.Caller
	anchor  = router.Anchor
	hosted  = router.Hosted
	applier = router.Option
)

// A Silo is a member of a cluster. It hosts grains, and calls them wherever they
// live. It is safe for concurrent use.
type Silo struct {
	anchor
	silo *silo.Silo
}

// Start starts a silo and joins it to the other silos of its store and cluster
// name. The context bounds the start only: the silo runs until [Silo.Stop].
func Start(ctx context.Context, config Config) (*Silo, error) {
	settings, err := config.withDefaults().settings()
	if err != nil {
		return nil, fmt.Errorf("granary: %w", err)
	}
	inner, err := silo.Start(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("granary: start a silo: %w", err)
	}
	s := &Silo{silo: inner}
	router.Bind(s, inner.Router(), nil)
	return s, nil
}

// ID returns the silo's present identity.
func (s *Silo) ID() SiloID { return s.silo.ID() }

// Stop deactivates the silo's grains, sends their waiting calls to other silos,
// and leaves the cluster. It does not close the store. Calls made through the
// silo afterwards fail with [ErrStopped], and a second Stop is harmless.
//
// Stop keeps the deadline of ctx. Whatever has not finished by then is discarded,
// and named in the error. Without a deadline it waits for as long as grains keep
// finishing.
func (s *Silo) Stop(ctx context.Context) error { return s.silo.Stop(ctx) }

// Drain moves the silo's grains to other silos, and keeps new ones away for good.
// The silo can still make calls. If ctx ends first, the error names what is left,
// and those grains leave as they finish.
func (s *Silo) Drain(ctx context.Context) error { return s.silo.Drain(ctx) }

// Stats are a silo's counters.
type Stats struct {
	// Activations is the number of activations on the silo now.
	Activations int
	// WaitingCalls is the number of calls in line for them now.
	WaitingCalls int
	// DroppedCalls counts the one-way calls that the silo accepted and never ran.
	DroppedCalls int64
	// Deadlocks counts the calls that the silo failed with [ErrDeadlock].
	Deadlocks int64
}

// Stats returns the silo's counters.
func (s *Silo) Stats() Stats {
	catalog := s.silo.Catalog()
	return Stats{
		Activations: catalog.Activations(), WaitingCalls: catalog.Scheduler.Waiting(),
		DroppedCalls: s.silo.Router().Dropped(), Deadlocks: s.silo.Deadlocks(),
	}
}

// A StuckCall is a method, hook or timer that is still open after its deadline.
type StuckCall struct {
	Grain  GrainID
	Method string
	// Overdue is how long ago its deadline passed.
	Overdue time.Duration
	// Stack is that of its goroutine.
	Stack string
}

// Stuck lists this silo's stuck calls. If there are any, it briefly stops the
// process to take the stacks.
func (s *Silo) Stuck() []StuckCall {
	var stuck []StuckCall
	for _, r := range s.silo.Catalog().Stuck() {
		stuck = append(stuck, StuckCall(r))
	}
	return stuck
}

// Discard gives up the grain's activation on this silo, and reports whether it
// had one. Waiting calls go to a fresh activation, which loads the stored state.
// Go cannot stop a goroutine, so a stuck method may go on, but its writes and
// calls fail and its reply becomes [ErrUnknownOutcome].
func (s *Silo) Discard(id GrainID) bool { return s.silo.Catalog().Discard(id) }

// PlaceOn returns a context whose calls activate their grains on the given silo.
// It is a hint: it moves no grain that is already active, is ignored if that silo
// cannot host the grain, and does not reach the calls that the callee makes.
func PlaceOn(ctx context.Context, id SiloID) context.Context { return router.PlaceOn(ctx, id) }
