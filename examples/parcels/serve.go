package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/admin"
	"github.com/granary/granary/gateway"
)

// serve keeps the cluster busy until ctx ends, with a dashboard and a gateway on loopback.
func serve(ctx context.Context, opts options) error {
	fmt.Printf("Starting %d silos\n", siloProcesses)
	return withCluster(ctx, opts.store, func(c granary.Caller, _ []*child) error {
		dashboard, err := admin.Serve(c, admin.Config{})
		if err != nil {
			return err
		}
		defer dashboard.Close()

		handler, err := gateway.New(c, gateway.Config{
			Grains:    []gateway.Exposed{gateway.Expose[Parcel]("Record", "History")},
			Authorize: gateway.LocalOnly,
		})
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadTimeout: time.Minute}
		defer server.Close()
		go server.Serve(listener) //nolint:errcheck // it ends when the server is closed

		fmt.Printf("Dashboard: %s\n", dashboard.URL())
		fmt.Printf("Scan a parcel: curl -H 'Content-Type: application/json' -d '%s' http://%s/Parcel/MINE/Record\n",
			`{"scan":{"ID":1,"Depot":"Leeds"}}`, listener.Addr())
		fmt.Println("Ctrl-C stops the cluster")
		trickle(ctx, c, &workload{options: opts, firstID: time.Now().UnixNano()})
		return nil
	})
}

// trickle makes a few hundred calls a second until ctx ends. It goes round the
// workload's scans, so the store stops growing. Most customers ask about the same
// few parcels, and every hundredth parcel is promised within the minute.
//
// Errors are left for the dashboard to show: try draining a silo, or killing one.
func trickle(ctx context.Context, c granary.Caller, load *workload) {
	const pause, lookups = 25 * time.Millisecond, 8
	popular := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.3, 1, uint64(load.parcels-1))
	ticks := time.Tick(pause)
	for i := 0; ctx.Err() == nil; i = (i + 1) % load.scans {
		parcel := GetParcel(c, trackingNumber(i%load.parcels))
		_, _ = parcel.Record(ctx, load.scan(i))
		if i%load.parcels%100 == 0 {
			_ = parcel.Expect(ctx, time.Now().Add(time.Minute))
		}
		for range rand.N(2 * lookups) {
			_, _ = GetParcel(c, trackingNumber(int(popular.Uint64()))).History(ctx)
		}
		<-ticks
	}
}
