package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

var depots = []string{"Leeds", "Lyon", "Malmö", "Porto", "Turin"}

// A workload sends scans, and later checks that they are all there.
type workload struct {
	options
	firstID int64
}

// scan returns the i'th scan, which belongs to parcel i % w.parcels.
func (w *workload) scan(i int) Scan {
	return Scan{ID: w.firstID + int64(i), Depot: depots[i/w.parcels%len(depots)]}
}

func trackingNumber(parcel int) string { return fmt.Sprintf("GR%08d", parcel) }

// send records every scan, and returns once each has been acknowledged.
func (w *workload) send(ctx context.Context, record func(context.Context, string, Scan) (bool, error)) error {
	var stored, missing atomic.Int64 // of the scans that had an unknown outcome
	err := measure(ctx, "Sent", "scans", w.scans, w.callers, func(ctx context.Context, i int) error {
		number := trackingNumber(i % w.parcels)
		added, mayHaveRun, err := settle(ctx, func() (bool, error) { return record(ctx, number, w.scan(i)) })
		switch {
		case err != nil:
			return fmt.Errorf("scan of parcel %s: %w", number, err)
		case mayHaveRun && added:
			missing.Add(1)
		case mayHaveRun:
			stored.Add(1)
		case !added:
			// Record absorbs a repeat, which must not hide one that the runtime made.
			return fmt.Errorf("parcel %s was given scan %d twice, though it was sent once", number, i)
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Printf("  %s calls ended in ErrUnknownOutcome and were repeated: %s had been stored, %s had not\n",
		commas(int(stored.Load()+missing.Load())), commas(int(stored.Load())), commas(int(missing.Load())))
	return nil
}

// check reads every parcel's history, and fails unless each scan is there
// exactly once.
func (w *workload) check(ctx context.Context, history func(context.Context, string) ([]Scan, error)) error {
	var (
		mu          sync.Mutex
		copies      = make([]int, w.scans)
		fromOthers  int
		differences []string
	)
	err := measure(ctx, "Read", "parcels", w.parcels, w.callers, func(ctx context.Context, parcel int) error {
		scans, _, err := settle(ctx, func() ([]Scan, error) { return history(ctx, trackingNumber(parcel)) })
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

	for i, n := range copies {
		if n != 1 {
			differences = append(differences, fmt.Sprintf("parcel %s has scan %d %d times", trackingNumber(i%w.parcels), i, n))
		}
	}
	if n := len(differences); n > 0 {
		return fmt.Errorf("the histories differ from what was sent, in %d places:\n  %s", n, strings.Join(differences[:min(n, 10)], "\n  "))
	}
	fmt.Printf("OK: each of the %s acknowledged scans is there exactly once: none lost, none doubled\n", commas(w.scans))
	if fromOthers > 0 {
		fmt.Printf("  the parcels also hold %s scans from other runs\n", commas(fromOthers))
	}
	return nil
}
