package main

import "time"

// tailRows make remote calls on a schedule, whether or not earlier ones have returned.
var tailRows = varied([]*row{
	{
		name: "tail-half", callers: 256, grains: 1000, hosts: otherProcess, beside: closestPeer,
		arrivals: &arrivals{share: 0.5, windows: 5},
		metric:   scheduledP99, target: target{factor: 0.5, of: protoVirtual},
		note: "The p99 at half of each runtime's own peak, which 256 callers find just before.",
	},
	{
		name: "tail-same", callers: 256, grains: 1000, hosts: otherProcess, beside: closestPeer,
		arrivals: &arrivals{share: 0.5, of: protoVirtual, windows: 5},
		metric:   scheduledP99, target: target{factor: 0.5, of: protoVirtual},
		note: "The p99 with both at half of the virtual actors' `" + peakRow + "`.",
	},
	{
		name: "overload", callers: 256, grains: 1000, hosts: otherProcess, beside: closestPeer, deadline: true,
		arrivals: &arrivals{share: 2, patience: 100 * time.Millisecond, windows: 10},
		metric:   usefulShare, target: target{factor: 0.8},
		note: "At twice the peak of calls under a deadline, the answers that came within their 100 ms, as a share of that peak. " +
			"Making the arrivals takes the same cores, so see how many were sent. " +
			"Memory is live heap and stacks, and has levelled off if its last third is near 100%.",
	},
	{
		name: "overload-busy", callers: 256, grains: 1000, hosts: otherProcess, beside: []*contender{}, deadline: true,
		method: echo, payload: 16, work: 100 * time.Microsecond,
		arrivals: &arrivals{share: 2, patience: 100 * time.Millisecond, windows: 10},
		metric:   usefulShare, target: target{factor: 0.8},
		note: "`overload` with 100 µs of work in each call, so that the silo is what is overloaded, and not its caller.",
	},
	{
		name: "overload-hot", callers: 256, grains: 1, hosts: otherProcess, beside: []*contender{}, deadline: true,
		method: echo, payload: 16, work: 100 * time.Microsecond,
		arrivals: &arrivals{share: 2, patience: 100 * time.Millisecond, windows: 10},
		metric:   usefulShare, target: target{factor: 0.8},
		note: "`overload-busy` on one grain.",
	},
	{
		name: "tail-quiet", callers: 1, grains: 1000, hosts: otherProcess, method: echo, payload: 16, beside: closestPeer,
		arrivals: &arrivals{rate: 2000, windows: 5}, metric: scheduledP99,
		note: "The p99 of 2,000 small calls a second.",
	},
	{
		name: "tail-beside-4mb", callers: 1, grains: 1000, hosts: otherProcess, method: echo, payload: 16, beside: closestPeer,
		arrivals: &arrivals{rate: 2000, bulkCallers: 2, windows: 10}, metric: scheduledP99,
		note: "`tail-quiet` while two callers echo 4 MiB on the same connection. " +
			"Both silos' leases are sampled every 20 ms; the default window makes the row outlast one.",
	},
})
