package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

// EndingPatience is how long a silo waits for an activation to end before it answers.
const EndingPatience = 5 * time.Second

// A Deactivation asks that a grain's activations end.
type Deactivation struct {
	ID ident.GrainID
	// Force abandons their open requests.
	Force bool
}

// A Migration asks that a grain move, to any other silo if To is zero.
type Migration struct {
	ID ident.GrainID
	To ident.SiloID
	// View is the asker's. In an older one the grain could be sent to a silo that is draining.
	View uint64
}

// An Ending says what became of a grain that was asked to leave the silo.
type Ending struct {
	// Found says that it was active here.
	Found bool
	// Obstacle says what it is doing, if it has yet to leave.
	Obstacle string
}

func (s *Service) activations(id ident.GrainID) ([]*catalog.Activation, error) {
	slot, err := s.find(id)
	if slot == nil {
		return nil, err
	}
	return slot.Activations(), nil
}

func (s *Service) deactivate(ctx context.Context, q Deactivation) (Ending, error) {
	list, err := s.activations(q.ID)
	if len(list) == 0 {
		return Ending{}, err
	}
	if q.Force {
		s.Catalog.Logger.Warn("an operator forced a grain to deactivate", "grain", q.ID)
		s.Catalog.Discard(q.ID)
	}
	// One that is activating can be retired only when it has finished.
	return s.awaitEnd(ctx, list, (*catalog.Activation).Retire), nil
}

func (s *Service) migrate(ctx context.Context, q Migration) (Ending, error) {
	if _, err := s.Members.AtLeast(ctx, q.View); err != nil {
		return Ending{}, fmt.Errorf("catching up with view %d: %w", q.View, err)
	}
	list, err := s.activations(q.ID)
	if len(list) == 0 {
		return Ending{}, err
	}
	if err := list[0].Migrate(ctx, q.To); err != nil {
		return Ending{}, fmt.Errorf("%v cannot move: %w", q.ID, err)
	}
	return s.awaitEnd(ctx, list, func(*catalog.Activation) {}), nil
}

// awaitEnd polls, so that an activation needs no channel for the sake of operators.
func (s *Service) awaitEnd(ctx context.Context, list []*catalog.Activation, urge func(*catalog.Activation)) Ending {
	ctx, cancel := context.WithTimeout(ctx, EndingPatience)
	defer cancel()
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		if list = slices.DeleteFunc(list, func(a *catalog.Activation) bool { return !a.Seat.Seated() }); len(list) == 0 {
			return Ending{Found: true}
		}
		for _, a := range list {
			urge(a)
		}
		if !pause.For(ctx, delay) {
			return Ending{Found: true, Obstacle: s.obstacle(list[0])}
		}
	}
}

func (s *Service) obstacle(a *catalog.Activation) string {
	open := a.Seat.Open(s.Catalog.Scheduler.Now(), 0, false)
	if len(open) == 0 {
		return "it is still " + a.Phase()
	}
	eldest := open[len(open)-1]
	return fmt.Sprintf("%s has been open for %v", eldest.Method, eldest.Age.Round(100*time.Millisecond))
}
