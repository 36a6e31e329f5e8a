package main

import (
	"context"
	"slices"
	"time"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// A Scan records that a parcel passed through a depot.
type Scan struct {
	ID    int64
	Depot string
}

// Parcel is a grain, keyed by its tracking number. Every parcel always exists:
// GetParcel(silo, number).Record(ctx, scan) works from any silo.
//
//granary:grain
type Parcel interface {
	// Record adds a scan to the history, unless it is there already, so it is
	// safe to repeat. Once it succeeds, the scan is on disk.
	Record(ctx context.Context, scan Scan) (added bool, err error)

	// History returns the scans, oldest first.
	//
	//granary:readonly
	History(ctx context.Context) ([]Scan, error)

	// Expect has the desk alerted unless the parcel is delivered by the deadline.
	//
	//granary:idempotent
	Expect(ctx context.Context, deadline time.Time) error

	// Deliver calls off the alert.
	//
	//granary:idempotent
	Deliver(ctx context.Context) error
}

// A parcel needs no lock: the cluster has one live instance for each tracking
// number, and that runs one call at a time.
type parcel struct {
	grain  *granary.Grain
	number string
	scans  *granary.State[[]Scan]
}

// NewParcel runs on a parcel's first call. Granary then loads its state.
func NewParcel(g *granary.Grain, number string) Parcel {
	return &parcel{grain: g, number: number, scans: granary.NewState[[]Scan](g, "scans")}
}

func (p *parcel) Record(ctx context.Context, scan Scan) (bool, error) {
	if slices.Contains(p.scans.Value, scan) {
		return false, nil
	}
	p.scans.Value = append(p.scans.Value, scan)
	return true, p.scans.Write(ctx)
}

func (p *parcel) History(context.Context) ([]Scan, error) {
	return p.scans.Value, nil // the caller gets a copy
}

func (p *parcel) Expect(ctx context.Context, deadline time.Time) error {
	return p.grain.SetReminder(ctx, "overdue", granary.Schedule{At: deadline})
}

func (p *parcel) Deliver(ctx context.Context) error { return p.grain.CancelReminder(ctx, "overdue") }

// OnReminder runs at the deadline, or as soon after it as any silo is up. Granary
// wakes the parcel for it, and repeats it until it succeeds.
func (p *parcel) OnReminder(ctx context.Context, tick granary.Tick) error {
	return GetDesk(p.grain, deskName).Alert(ctx, p.number, tick.Due)
}
