package main

import (
	"context"
	"fmt"

	"github.com/granary/granary"
)

// byDepot finds parcels by where they were last scanned. Every silo passes it to
// HostParcel, and its entries change in the same commit as the scans.
var byDepot = granary.NewIndex[ParcelRef]("scans", "depot", func(scans *[]Scan) string {
	if len(*scans) == 0 {
		return ""
	}
	return (*scans)[len(*scans)-1].Depot
})

const pageSize = 500

// search lists every parcel, and then those in one depot. Neither wakes a parcel.
func search(ctx context.Context, c granary.Caller, depot string) error {
	listed, err := count(func(cursor string) (granary.Page[ParcelRef], error) {
		return granary.List[ParcelRef](ctx, c, cursor, pageSize)
	})
	if err != nil {
		return err
	}
	found, err := count(func(cursor string) (granary.Page[ParcelRef], error) {
		return byDepot.Equal(ctx, c, depot, cursor, pageSize)
	})
	if err != nil {
		return err
	}
	fmt.Printf("Listed %s parcels in pages of %d, and found by index the %s that are now in %s\n", commas(listed), pageSize, commas(found), depot)
	return nil
}

// count follows a query from page to page.
func count(query func(cursor string) (granary.Page[ParcelRef], error)) (parcels int, _ error) {
	for cursor := ""; ; {
		page, err := query(cursor)
		if err != nil {
			return 0, err
		}
		parcels += len(page.Content)
		if cursor = page.Next; cursor == "" {
			return parcels, nil
		}
	}
}
