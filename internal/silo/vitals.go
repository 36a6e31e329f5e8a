package silo

import (
	"time"

	"github.com/granary/granary/internal/telemetry"
)

func (s *Silo) vitals() telemetry.Vitals {
	l := s.life.Load()
	return telemetry.Vitals{
		Cluster: s.config.Cluster, Address: l.id.Addr(),
		Activations: l.catalog.Activations(), WaitingCalls: l.scheduler.Waiting(), Members: len(l.members.View().Members),
		Deadlocks: s.deadlocks.Load(), DroppedCalls: s.router.Dropped(), Evictions: s.evictions.Load(),
		LeaseHeld: l.members.Lease().Holds(time.Now()),
	}
}
