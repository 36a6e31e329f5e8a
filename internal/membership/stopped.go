package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/store"
)

// ErrRunning means that a cluster which must be stopped shows signs of life.
var ErrRunning = errors.New("the cluster is running")

var errMembersChanged = fmt.Errorf("%w: a silo has joined or left it", ErrRunning)

// A Stopped is a cluster in which no lease was seen to hold. Its members, if it has
// any, crashed, or are frozen and may yet wake.
type Stopped struct {
	ledger ledger
	roster *roster
	ids    []ident.SiloID
	beats  map[ident.SiloID]store.Version
}

// ConfirmStopped fails with [ErrRunning] if any silo of a cluster is alive. It only
// reads. If there are members, it watches their heartbeats for as long as a lease.
func ConfirmStopped(ctx context.Context, control store.Table, cluster string) (*Stopped, error) {
	s := &Stopped{
		ledger: ledger{table: control, prefix: keyspace.Membership.Prefix(cluster)},
		roster: new(roster), beats: map[ident.SiloID]store.Version{},
	}
	rosters, err := s.ledger.since(ctx, s.roster)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's members: %w", err)
	}
	if len(rosters) > 0 {
		s.roster = rosters[len(rosters)-1]
	}
	var wait time.Duration
	for _, e := range s.roster.Entries {
		s.ids, wait = append(s.ids, e.ID), max(wait, outlast(e.Lease))
	}
	sightings, err := s.ledger.heartbeats(ctx, s.ids)
	if err != nil {
		return nil, fmt.Errorf("reading the members' heartbeats: %w", err)
	}
	for _, seen := range sightings {
		s.beats[seen.id] = seen.version
	}
	for ; wait > 0; wait -= storeRetry {
		pause.For(ctx, storeRetry)
		if err := s.Check(ctx); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Check fails with [ErrRunning] if a silo has joined, left or woken since.
func (s *Stopped) Check(ctx context.Context) error {
	sightings, err := s.ledger.heartbeats(ctx, s.ids)
	if err != nil {
		return fmt.Errorf("reading the members' heartbeats: %w", err)
	}
	for _, seen := range sightings {
		if seen.version != s.beats[seen.id] && seen.version != store.Absent {
			return fmt.Errorf("%w: silo %v is alive", ErrRunning, seen.id)
		}
	}
	switch head, err := s.ledger.get(ctx, s.ledger.headKey()); {
	case err != nil:
		return fmt.Errorf("reading the cluster's members: %w", err)
	case head.Version != s.roster.Version:
		return errMembersChanged
	}
	return nil
}

// Evict is [Stopped.Check], and evicts the members as a silo would. One that wakes
// can then neither run a grain nor write, until it has joined again.
func (s *Stopped) Evict(ctx context.Context, fence func(context.Context, ident.SiloID) error) error {
	for _, id := range s.ids {
		if err := s.log(ctx, change{Expire: []ident.SiloID{id}}); err != nil {
			return err
		}
		if err := fence(ctx, id); err != nil {
			return err
		}
		if err := s.log(ctx, change{Drop: []ident.SiloID{id}}); err != nil {
			return err
		}
	}
	return s.Check(ctx)
}

// log commits a change, unless a silo has made one or has woken.
func (s *Stopped) log(ctx context.Context, c change) error {
	ops, err := s.ledger.batch(proposal{base: s.roster, change: c, still: s.beats})
	if err != nil {
		return err
	}
	switch applied, err := s.ledger.commit(ctx, storeTimeout, ops...); {
	case err != nil:
		return fmt.Errorf("evicting a dead silo: %w", err)
	case !applied:
		return fmt.Errorf("%w: a silo has joined it or woken", ErrRunning)
	}
	s.roster = s.roster.apply(c, ops[0].Version) // the first operation is the head's
	return nil
}
