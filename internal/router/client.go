package router

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/transport"
)

// NewClientLife prepares the one life of a client, whose parts lack a catalog. It
// calls as a silo that hosts nothing does, but waits for silos to come.
func (r *Router) NewClientLife(self ident.SiloID, reader *persist.Journal, parts Parts) *Life {
	l := r.newLife(self, reader, parts)
	l.client = true
	return l
}

var errNoSilo = errors.New("no silo is up")

// vacancy says why no silo can take a client's call, if that is likely to pass.
// Otherwise, and for a silo, it returns nil.
func (l *Life) vacancy(s *signature) error {
	if !l.client {
		return nil
	}
	c, cluster := l.candidatesFor(s), ident.Printable(l.router.Cluster)
	switch {
	case len(c.active) > 0:
		return nil
	case c.view.Number == 0:
		return fmt.Errorf("%w, and none has ever joined the cluster %s; check Config.Cluster and Config.Store", errNoSilo, cluster)
	case len(c.view.Members) == 0:
		return fmt.Errorf("%w in the cluster %s", errNoSilo, cluster)
	case c.everHosted, !slices.ContainsFunc(c.view.Members, isHost):
		return fmt.Errorf("%w that has %s", errNoSilo, s.fullName)
	}
	return nil
}

// lastHostStopping returns a failure if it is the refusal of a silo that is stopping
// with no other to take over, and this is a client, which waits for the next.
func (l *Life) lastHostStopping(failure []byte) error {
	if !l.client {
		return nil
	}
	if err := fault.Read(failure, nil); errors.Is(err, fault.ErrNotRun) && errors.Is(err, fault.ErrStopped) {
		return err
	}
	return nil
}

func isHost(m membership.Member) bool { return !m.Draining && len(m.Types) > 0 }

// explain adds to a client's setback that no silo answers, if that is so. When all
// have crashed none is left to change the view, so it goes by its connections.
func (l *Life) explain(setback error) error {
	if !l.client || !errors.Is(setback, transport.ErrNotSent) || l.Transport().Connected() {
		return setback
	}
	if members := l.Members.View().Members; len(members) > 0 {
		l.Transport().Prepare(members[rand.N(len(members))].ID) // it may have tried only the dead
	}
	return fmt.Errorf("%w, or none can be reached: %w", errNoSilo, setback)
}
