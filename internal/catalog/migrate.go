package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A migration is a deactivation whose directory entry is not removed but passed
// to the target, together with the memory that the grain opted to carry. The
// target uses that memory only if the entry came to it directly, since otherwise
// another activation may have run in between. Calls wait in the source's slot
// until the target has the entry, and then follow it. If anything fails, what
// remains is an ordinary deactivation.

// A Mover decides where grains go, and takes them there.
type Mover interface {
	// HostedElsewhere reports whether a silo that is not stopping has the type.
	HostedElsewhere(grainType string) bool
	// CanHost reports whether another silo fits the wish.
	CanHost(ctx context.Context, grainType string, wish Wish) bool
	// Choose picks a grain's silo, and not this one if it is leaving. It may block.
	Choose(id ident.GrainID, wish Wish, leaving bool) (ident.SiloID, error)
	// Offer has a silo run [Catalog.Adopt].
	Offer(ctx context.Context, to ident.SiloID, id ident.GrainID, bequest Bequest) (host ident.SiloID, err error)
}

// A Wish narrows the choice of a grain's silo. Both parts are optional.
type Wish struct {
	// Method is one that the silo must have.
	Method string
	// Silo is taken if it is a candidate.
	Silo ident.SiloID
}

// An Arrival says why a slot was made. The zero value leaves the choice of silo
// to the type's strategy.
type Arrival struct {
	Method string
	// Placed says that this silo has been chosen already.
	Placed bool

	bequest *Bequest
	// host is told who won the registration.
	host chan ident.SiloID
}

// A Bequest is what a migrating grain takes along.
type Bequest struct {
	Entry  directory.Token
	Memory map[string][]byte
}

// A Memory is a value that a grain carries when it migrates.
type Memory struct {
	Name   string
	Pack   func() ([]byte, error)
	Unpack func([]byte) error
}

// Carry adds a memory, and panics unless the grain's constructor is running.
func (a *Activation) Carry(m Memory) {
	x := a.declaring("NewMemory", m.Name)
	for _, other := range x.memories {
		if other.Name == m.Name {
			panic(fmt.Sprintf("granary: two memories are named %q", m.Name))
		}
	}
	x.memories = append(x.memories, m)
}

func (a *Activation) memories() []Memory {
	if x := a.extras.Load(); x != nil {
		return x.memories
	}
	return nil
}

func (a *Activation) pack() map[string][]byte {
	packed := map[string][]byte{}
	for _, m := range a.memories() {
		value, err := m.Pack()
		if err != nil {
			a.lostMemory(fmt.Errorf("%s cannot be encoded: %w", m.Name, err))
			continue
		}
		packed[m.Name] = value
	}
	return packed
}

func (a *Activation) unpack(packed map[string][]byte) {
	for name, value := range packed {
		i := slices.IndexFunc(a.memories(), func(m Memory) bool { return m.Name == name })
		if i < 0 {
			a.lostMemory(fmt.Errorf("this build declares no memory named %s", ident.Printable(name)))
		} else if err := a.memories()[i].Unpack(value); err != nil {
			a.lostMemory(fmt.Errorf("%s cannot be decoded: %w", name, err))
		}
	}
}

func (a *Activation) lostMemory(cause error) {
	a.catalog().Logger.Warn("a migrating grain lost its memory, and goes on from its stored state", "grain", a.ID(), "error", cause)
}

// Migrate moves the grain to another silo once its open requests have ended. The
// zero ID leaves the choice to the type's strategy.
func (a *Activation) Migrate(ctx context.Context, to ident.SiloID) error {
	wish, c := Wish{Silo: to}, a.catalog()
	switch earlier := a.slot.departure.Load(); {
	case a.slot.table().Workers > 0:
		return errors.New("a stateless worker does not migrate")
	case earlier != nil && !to.IsZero() && earlier.Silo != to:
		return errors.New("it is already on its way elsewhere")
	case to == c.Self:
		return nil
	case a.stage.Load() != active || a.Seat.Err() != nil:
		return errors.New("it is activating or deactivating")
	case !c.Mover.CanHost(ctx, a.slot.table().Name, wish):
		return fmt.Errorf("no other silo that hosts its type and is not draining fits %q", to)
	}
	a.slot.Evacuate(wish)
	return nil
}

// Evacuate moves the grain away once its open requests have ended. It never blocks.
func (s *Slot) Evacuate(wish Wish) {
	s.departure.CompareAndSwap(nil, &wish)
	for _, seat := range s.Gate.AppendSeats(nil) {
		Of(seat).drain(Migrating)
	}
}

// offerTimeout bounds how long waiting calls are held for a migration.
const offerTimeout = 1500 * time.Millisecond

// depart passes the slot's entry on, if the grain is to move. It returns what the
// waiting calls are to be told, or nil if the slot is to serve them itself.
func (a *Activation) depart(memory map[string][]byte) error {
	s, c := a.slot, a.catalog()
	wish := s.departure.Swap(nil)
	if wish == nil && len(memory) > 0 {
		wish = new(Wish) // its silo is draining
	}
	if wish == nil || !s.registered.Load() || c.life.Err() != nil {
		return nil
	}
	to, err := c.Mover.Choose(s.ID(), *wish, true)
	if err == nil {
		s.registered.Store(false)
		s.bequeathed.Store(true)
		ctx, cancel := context.WithTimeout(c.life, offerTimeout)
		defer cancel()
		to, err = c.Mover.Offer(ctx, to, s.ID(), Bequest{s.table().Registry.Bequeath(s.ID(), &s.claim), memory})
	}
	if err == nil {
		return Moved{to}
	}
	if len(memory) > 0 {
		a.lostMemory(err)
	}
	return nil
}

// Adopt activates a grain that is migrating here, and returns its host as soon as
// that is settled.
func (c *Catalog) Adopt(ctx context.Context, id ident.GrainID, bequest Bequest) (ident.SiloID, error) {
	t := c.Table(id.Type)
	if t == nil || t.Workers > 0 {
		return ident.SiloID{}, fmt.Errorf("silo %v cannot host %v", c.Self, id)
	}
	arrival := &Arrival{Placed: true, bequest: &bequest, host: make(chan ident.SiloID, 1)}
	for ctx.Err() == nil && c.stop.Load() == nil {
		// A slot that is here already is about to lose to the source, and go.
		if s := t.Ensure(id.Key, arrival); s.arrival.Load() == arrival {
			n := &nudge{rejected: make(chan error, 1)}
			now := c.Scheduler.Now()
			n.request.Init(context.Background(), &nudgeName, scheduler.Interleaved, now.Add(scheduler.DefaultTimeout), 0)
			if s.Gate.Submit(&n.request, now, 0, n).AtOnce() {
				n.Run()
			}
			select {
			case host := <-arrival.host:
				return host, nil
			case err := <-n.rejected:
				if len(arrival.host) > 0 {
					return <-arrival.host, nil
				}
				if err != scheduler.ErrClosed { //nolint:errorlint // wrapped, it is about some other grain
					return ident.SiloID{}, err
				}
			case <-ctx.Done():
			}
		} else if s.registered.Load() {
			return c.Self, nil
		} else {
			s.forgetFailure()
		}
		time.Sleep(time.Millisecond)
	}
	return ident.SiloID{}, fmt.Errorf("silo %v did not take %v in time, or is stopping", c.Self, id)
}

// A nudge is a call that does nothing but make its grain activate.
type nudge struct {
	request  scheduler.Request
	rejected chan error
}

var nudgeName = "migration"

func (n *nudge) Reject(cause error) { n.rejected <- cause }

func (n *nudge) Run() {
	if n.request.Start() == nil {
		n.request.Exit()
	}
}

// Busy returns the slots that are in use, or were within the window.
func (t *Table) Busy(window time.Duration) (busy []*Slot) {
	since := t.catalog.Scheduler.Now().Add(-window)
	var pace pacer
	for a := range activations(t) {
		pace.step()
		if lastUsed, idle := a.Seat.IdleSince(); a.stage.Load() == active && (!idle || lastUsed >= since) {
			busy = append(busy, a.slot)
		}
	}
	return busy
}
