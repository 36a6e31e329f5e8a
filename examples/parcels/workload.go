package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary"
)

var depots = []string{"Leeds", "Lyon", "Malmö", "Porto", "Turin"}

// A workload sends scans, and remembers what it may expect to find of each.
//
// Record does not look for duplicates, on purpose: a call that ran twice shows
// up in the check instead of being absorbed.
type workload struct {
	options
	firstID      int64
	acknowledged []bool // by scan; the others had an unknown outcome
}

func newWorkload(opts options, firstID int64) *workload {
	return &workload{options: opts, firstID: firstID, acknowledged: make([]bool, opts.scans)}
}

// scan returns the i'th scan, which belongs to parcel i % w.parcels.
func (w *workload) scan(i int) Scan {
	return Scan{ID: w.firstID + int64(i), Depot: depots[i/w.parcels%len(depots)]}
}

func trackingNumber(parcel int) string { return fmt.Sprintf("GR%08d", parcel) }

// send records every scan. An error tells whether the call may have run: one
// that did not is safe to repeat, and one that may have is left to the check.
func (w *workload) send(ctx context.Context, record func(context.Context, string, Scan) error) error {
	return measure(ctx, "Sent", "scans", w.scans, w.callers, func(ctx context.Context, i int) error {
		number := trackingNumber(i % w.parcels)
		err := repeatIfNotRun(ctx, func() error { return record(ctx, number, w.scan(i)) })
		w.acknowledged[i] = err == nil
		if err != nil && !errors.Is(err, granary.ErrUnknownOutcome) {
			return fmt.Errorf("scan of parcel %s: %w", number, err)
		}
		return nil
	})
}

func repeatIfNotRun(ctx context.Context, call func() error) error {
	const firstPause, longestPause = 10 * time.Millisecond, 2 * time.Second
	for pause := firstPause; ; pause *= 2 {
		err := call()
		if !errors.Is(err, granary.ErrNotRun) || pause > longestPause {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// check reads every parcel's history, and fails unless each acknowledged scan
// is there exactly once and each other scan at most once.
func (w *workload) check(ctx context.Context, history func(context.Context, string) ([]Scan, error)) error {
	var (
		mu          sync.Mutex
		copies      = make([]int, w.scans)
		fromOthers  int
		differences []string
	)
	err := measure(ctx, "Read", "parcels", w.parcels, w.callers, func(ctx context.Context, parcel int) error {
		var scans []Scan
		err := repeatIfNotRun(ctx, func() (err error) {
			scans, err = history(ctx, trackingNumber(parcel))
			return err
		})
		if err != nil {
			return fmt.Errorf("history of parcel %s: %w", trackingNumber(parcel), err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, scan := range scans {
			switch i := scan.ID - w.firstID; {
			case i < 0 || i >= int64(w.scans):
				fromOthers++
			case int(i)%w.parcels != parcel || scan != w.scan(int(i)):
				differences = append(differences, fmt.Sprintf("parcel %s has scan %d, which was not sent to it like that", trackingNumber(parcel), i))
			default:
				copies[i]++
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	unknown := 0
	for i, n := range copies {
		if !w.acknowledged[i] {
			unknown++
		}
		if n > 1 || n == 0 && w.acknowledged[i] {
			differences = append(differences, fmt.Sprintf("parcel %s has scan %d %d times", trackingNumber(i%w.parcels), i, n))
		}
	}
	if n := len(differences); n > 0 {
		return fmt.Errorf("the histories differ from what was sent, in %d places:\n  %s", n, strings.Join(differences[:min(n, 10)], "\n  "))
	}
	if unknown == w.scans {
		return errors.New("no scan was acknowledged")
	}
	fmt.Printf("OK: each of the %s acknowledged scans is there exactly once\n", commas(w.scans-unknown))
	if unknown > 0 {
		fmt.Printf("  %s more had an unknown outcome, and none of them is there twice\n", commas(unknown))
	}
	if fromOthers > 0 {
		fmt.Printf("  the parcels also hold %s scans from other runs\n", commas(fromOthers))
	}
	return nil
}
