package silo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
)

// Audit waits until the given silos are the whole cluster and at rest, and then
// compares the grains that they run with their directory.
func Audit(ctx context.Context, silos []*Silo) error {
	for {
		lives, err := settle(ctx, silos)
		if err == nil {
			return compare(ctx, lives)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the cluster does not settle: %w", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func settle(ctx context.Context, silos []*Silo) (lives []*life, err error) {
	for _, s := range silos {
		l := s.life.Load()
		view, err := l.members.Refresh(ctx)
		if err != nil {
			return nil, fmt.Errorf("silo %v has no current view: %w", l.id, err)
		}
		if len(view.Members) != len(silos) {
			return nil, fmt.Errorf("silo %v sees %d members, but %d silos are running", l.id, len(view.Members), len(silos))
		}
		lives = append(lives, l)
	}
	for _, l := range lives {
		if err := l.directory.Settle(ctx); err != nil {
			return nil, fmt.Errorf("the directory of silo %v: %w", l.id, err)
		}
	}
	return lives, nil
}

func compare(ctx context.Context, lives []*life) error {
	var faults []error
	hosts := map[ident.GrainID]ident.SiloID{}
	for _, l := range lives {
		for id, registry := range l.catalog.Registered() {
			if registry != catalog.Registry(l.directory) { // it can be asked, but not listed
				if host, err := registry.Lookup(ctx, id); err != nil || host != l.id {
					faults = append(faults, errors.Join(fmt.Errorf("%v is active on %v, but its directory names %q", id, l.id, host), err))
				}
				continue
			}
			if other, ok := hosts[id]; ok && other != l.id {
				faults = append(faults, fmt.Errorf("%v is active on both %v and %v", id, other, l.id))
			}
			hosts[id] = l.id
		}
	}
	listed := map[ident.GrainID]bool{}
	for _, l := range lives {
		for id, host := range l.directory.Entries() {
			listed[id] = true
			if owner := l.directory.Owner(id); owner != l.id {
				faults = append(faults, fmt.Errorf("%v holds the entry of %v, which belongs to %v", l.id, id, owner))
			}
			if hosts[id] != host {
				faults = append(faults, fmt.Errorf("the directory puts %v on %v, where it is not active", id, host))
			}
		}
	}
	for id, host := range hosts {
		if !listed[id] {
			faults = append(faults, fmt.Errorf("%v is active on %v, but has no entry", id, host))
		}
	}
	const mostReported = 20
	return errors.Join(faults[:min(len(faults), mostReported)]...)
}
