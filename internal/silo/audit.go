package silo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/pause"
)

// Audit waits until the given silos are the whole cluster and at rest, and then
// has each run the audit that operators can ask for.
func Audit(ctx context.Context, silos []*Silo) error {
	for {
		lives, err := settle(ctx, silos)
		if err == nil {
			return compare(ctx, lives)
		}
		if !pause.For(ctx, 250*time.Millisecond) {
			return fmt.Errorf("the cluster does not settle: %w", err)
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
	for _, l := range lives {
		report, err := l.inspector.Audit(ctx)
		if err != nil {
			faults = append(faults, fmt.Errorf("auditing silo %v: %w", l.id, err))
		}
		for _, f := range report.Findings {
			faults = append(faults, fmt.Errorf("%v %s", f.Grain, f.Problem))
		}
	}
	const mostReported = 20
	return errors.Join(faults[:min(len(faults), mostReported)]...)
}
