package main

import (
	"context"
	"slices"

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
}

// A parcel needs no lock: the cluster has one live instance for each tracking
// number, and that runs one call at a time.
type parcel struct {
	scans *granary.State[[]Scan]
}

// NewParcel runs on a parcel's first call. Granary then loads its state.
func NewParcel(g *granary.Grain, _ string) Parcel {
	return &parcel{scans: granary.NewState[[]Scan](g, "scans")}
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
