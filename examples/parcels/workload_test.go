package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bubble"
)

func TestCheckFindsEveryDifference(t *testing.T) {
	const firstID, faulty = 1000, 7
	type histories map[string][]Scan
	// record stands in for the first attempt at the faulty scan.
	type record func(h histories, number string, scan Scan) error
	store := func(copies int, err error) record {
		return func(h histories, number string, scan Scan) error {
			for range copies {
				h[number] = append(h[number], scan)
			}
			return err
		}
	}
	for _, test := range []struct {
		name   string
		record record
		want   string // in the error; empty for none
	}{
		{"stored", store(1, nil), ""},
		{"lost", store(0, nil), "parcel GR00000002 has scan 7 0 times"},
		{"doubled", store(2, nil), "parcel GR00000002 has scan 7 2 times"},
		{"not run, and repeated", store(0, granary.ErrNotRun), ""},
		{"said not to have run, but did", store(1, granary.ErrNotRun), "given scan 7 twice"},
		{"unknown and absent", store(0, granary.ErrUnknownOutcome), ""},
		{"unknown and present", store(1, granary.ErrUnknownOutcome), ""},
		{"unknown and doubled", store(2, granary.ErrUnknownOutcome), "scan 7 2 times"},
		{"refused", store(0, errors.New("disk full")), "disk full"},
		{"in another parcel", func(h histories, _ string, scan Scan) error {
			return store(1, nil)(h, trackingNumber(0), scan)
		}, "parcel GR00000000 has scan 7, which was not sent"},
		{"altered", func(h histories, number string, scan Scan) error {
			return store(1, nil)(h, number, Scan{ID: scan.ID})
		}, "parcel GR00000002 has scan 7, which was not sent"},
	} {
		t.Run(test.name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				load := &workload{options{scans: 20, parcels: 5, callers: 1}, firstID}
				h := histories{trackingNumber(1): {{ID: firstID - 1, Depot: "from an earlier run"}}}
				attempted := false
				err := load.send(t.Context(), func(_ context.Context, number string, scan Scan) (bool, error) {
					if scan.ID == firstID+faulty && !attempted {
						attempted = true
						return true, test.record(h, number, scan)
					}
					if slices.Contains(h[number], scan) {
						return false, nil
					}
					return true, store(1, nil)(h, number, scan)
				})
				if err == nil {
					err = load.check(t.Context(), func(_ context.Context, number string) ([]Scan, error) { return h[number], nil })
				}
				if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
					t.Errorf("got error %v, want %q", err, test.want)
				}
			})
		})
	}
}

func TestSendFailsIfAnOutcomeStaysUnknown(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		load := &workload{options: options{scans: 3, parcels: 2, callers: 1}}
		err := load.send(t.Context(), func(context.Context, string, Scan) (bool, error) { return false, granary.ErrUnknownOutcome })
		if !errors.Is(err, granary.ErrUnknownOutcome) {
			t.Errorf("got %v, want an unknown outcome", err)
		}
	})
}
