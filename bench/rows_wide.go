package main

import (
	"context"
	"slices"
)

// wideRows are the other things that users do. Their keys and contents come from the seed.
var wideRows = slices.Concat(keyRows, payloadRows, patternRows, contextRows, observedRows, gatewayRows, storageRows, toolRows)

var (
	noPeer      = []*contender{}
	closestPeer = []*contender{protoVirtual}
	localPeers  = []*contender{floor, protoVirtual}
	remotePeers = []*contender{floor, protoVirtual, grpcUnary}
)

var keyRows = varied(slices.Concat(keyKindRows(), []*row{
	{
		name: "skewed-100k", callers: 128, grains: 100_000, skewed: true, metric: callRate, beside: localPeers,
		note: "Every grain is active, and calls follow Zipf's law with an exponent of 1.1.",
	},
	{name: "skewed-1m", callers: 128, grains: 1_000_000, skewed: true, metric: callRate, beside: []*contender{floor}},
}))

func keyKindRows() (rows []*row) {
	for _, kind := range keyKinds {
		rows = append(rows,
			&row{name: "local-key-" + kind.name, callers: 1, grains: 1000, keyKind: kind, metric: timePerCall, beside: noPeer},
			&row{name: "remote-key-" + kind.name, callers: 256, grains: 1000, keyKind: kind, hosts: otherProcess, metric: callRate, beside: noPeer},
		)
	}
	rows[0].note = "Strings have up to 30 bytes, and long ones up to 300. The peers have only string keys."
	return rows
}

var payloadRows = varied(slices.Concat(
	echoRows("16b", 16, 256),
	echoRows("1kb", 1<<10, 256),
	echoRows("10kb", 10<<10, 64),
	echoRows("400kb", 400<<10, 8),
	echoRows("4mb", 4<<20, 2),
	[]*row{
		{
			name: "local-order-10", callers: 1, grains: 100, method: revise, lines: 10, metric: timePerCall, beside: noPeer,
			note: "A struct goes there and back, with a map of 10 strings and 10 lines, each with a time and nested slices.",
		},
		{name: "local-order-100", callers: 1, grains: 100, method: revise, lines: 100, metric: timePerCall, beside: noPeer},
		{name: "remote-order-10", callers: 64, grains: 100, method: revise, lines: 10, hosts: otherProcess, metric: callRate, beside: noPeer},
		{name: "remote-order-100", callers: 64, grains: 100, method: revise, lines: 100, hosts: otherProcess, metric: callRate, beside: noPeer},
	},
))

// echoRows send random bytes there and back. The figures include comparing them.
func echoRows(size string, payload, remoteCallers int) []*row {
	return []*row{
		{name: "local-echo-" + size, callers: 1, grains: 8, method: echo, payload: payload, metric: timePerCall, beside: closestPeer},
		{
			name: "remote-echo-" + size, callers: remoteCallers, grains: 4 * remoteCallers, method: echo, payload: payload,
			hosts: otherProcess, metric: callRate, beside: remotePeers,
		},
	}
}

var patternRows = varied([]*row{
	{
		name: "local-chain", callers: 1, grains: 100, method: chain, metric: timePerCall, beside: closestPeer,
		note: "A call passes through three grains.",
	},
	{name: "local-chain-many", callers: 128, grains: 1000, method: chain, metric: callRate, beside: closestPeer},
	{
		name: "remote-chain-many", callers: 256, grains: 1000, method: chain, hosts: otherProcess, metric: callRate, beside: closestPeer,
		note: "The third grain is in the other process.",
	},
	{
		name: "local-all-1k", callers: 1, grains: 1, method: fanOut, fan: 1000, metric: timePerCall, beside: closestPeer,
		note: "One grain calls 1,000 with `All`; an actor sends every request and then waits for the futures.",
	},
	{name: "local-all-10k", callers: 1, grains: 1, method: fanOut, fan: 10_000, metric: timePerCall, beside: closestPeer},
	{name: "remote-all-1k", callers: 1, grains: 1, method: fanOut, fan: 1000, hosts: otherProcess, metric: timePerCall, beside: closestPeer},
	{name: "remote-all-10k", callers: 1, grains: 1, method: fanOut, fan: 10_000, hosts: otherProcess, metric: timePerCall, beside: noPeer},
	{name: "local-reentrant", callers: 1, grains: 1, reentrant: true, metric: timePerCall, beside: noPeer},
	{name: "local-reentrant-hot", callers: 128, grains: 1, reentrant: true, metric: callRate, beside: noPeer},
	{name: "remote-reentrant", callers: 256, grains: 1000, reentrant: true, hosts: otherProcess, metric: callRate, beside: noPeer},
	{
		name: "local-oneway", callers: 16, grains: 1000, method: notify, batch: 100, metric: callRate, beside: []*contender{protoPlain},
		note: "After 99 one-way calls, an ordinary one waits until they have run. The p99 is that of all 100.",
	},
	{
		name: "remote-oneway", callers: 16, grains: 1000, method: notify, batch: 100, hosts: otherProcess,
		metric: callRate, beside: []*contender{protoPlain},
	},
	{name: "client-seq", callers: 1, grains: 1, client: true, hosts: otherProcess, metric: latency(0.5), beside: []*contender{grpcUnary}},
	{name: "client-many", callers: 256, grains: 1000, client: true, hosts: otherProcess, metric: callRate, beside: []*contender{grpcUnary}},
})

var contextRows = varied([]*row{
	{
		name: "local-seq-cancellable", callers: 1, grains: 1, cancellable: true, metric: timePerCall, beside: []*contender{floor},
		note: "Each call has a fresh context that can be cancelled. The floor makes one too, and does not watch it.",
	},
	{name: "local-many-cancellable", callers: 128, grains: 1000, cancellable: true, metric: callRate, beside: []*contender{floor}},
	{
		name: "remote-many-cancellable", callers: 256, grains: 1000, cancellable: true, hosts: otherProcess,
		metric: callRate, beside: []*contender{floor, grpcUnary},
	},
	{
		name: "local-many-deadline", callers: 128, grains: 1000, deadline: true, metric: callRate, beside: localPeers,
		note: "Each call has a fresh deadline. Here and in the remote rows, the floor makes the context and does not watch it.",
	},
	{name: "local-hot-deadline", callers: 128, grains: 1, deadline: true, metric: callRate, beside: localPeers},
	{name: "remote-seq-deadline", callers: 1, grains: 1, deadline: true, hosts: otherProcess, metric: latency(0.5), beside: remotePeers},
	{name: "remote-many-deadline", callers: 256, grains: 1000, deadline: true, hosts: otherProcess, metric: callRate, beside: remotePeers},
})

var storageRows = varied(slices.Concat(
	[]*row{
		coldLoad("cold-load-10k", nil, storedGrains, 10_000, 256),
		coldLoad("cold-load-1m", nil, storedGrains, 1_000_000, 256),
		coldLoad("cold-load-10k-postgres", onPostgres, storedGrains, 10_000, 256),
		coldLoad("cold-load-10k-redis", onRedis, storedGrains, 10_000, 256),
		coldLoad("large-load-100kb", nil, largeGrains, 16, 1),
		coldLoad("large-load-1mb", nil, hugeGrains, 16, 1),
		{name: "large-write-100kb", callers: 1, grains: 8, method: write, payload: 100 << 10, metric: callRate},
		{name: "large-write-1mb", callers: 1, grains: 8, method: write, payload: 1 << 20, metric: callRate},
		{
			name: "reminder-set", callers: 256, grains: 1, entries: 10_000, operation: &operation{on: alarms, call: (*subject).setAlarm},
			metric: callRate, note: "Each call moves a grain's reminder, and one in a hundred reads it back.",
		},
		{
			name: "reminder-ticks-1k", callers: 1, grains: 1, entries: 1000, operation: ringing, metric: rateOfOneBurst,
			note: "Reminders that are all due at one instant, until each has ticked. Allocations include setting them.",
		},
		{name: "reminder-ticks-10k", callers: 1, grains: 1, entries: 10_000, operation: ringing, metric: rateOfOneBurst},
	},
	atBothSizes(storedGrains, "list", (*subject).listAccounts, "`granary.List`: 100 grains, each page following the last."),
))

var ringing = &operation{on: alarms, call: (*subject).ringAlarms, whole: true}

// coldLoad calls random stored grains, each of which activates, answers and deactivates.
func coldLoad(name string, on *backend, grains *structure, entries, callers int) *row {
	return &row{
		name: name, backend: on, callers: callers, grains: 1, entries: entries,
		operation: &operation{on: grains, call: (*subject).loadAccount}, metric: callRate,
	}
}

var toolRows = slices.Concat(
	[]*row{
		{
			name: "generate-200", callers: 1, grains: 1, types: 200, metric: timeOfOneCall, beside: noPeer,
			note: "One run of the generator on a package of 200 grain types, with Granary in the build cache.",
		},
		{name: "generate-2000", callers: 1, grains: 1, types: 2000, metric: timeOfOneCall, beside: noPeer},
	},
	commandRows(storedGrains, "state-list", (*subject).printStates, "`granary state list`, 100 a page"),
	commandRows(storedGrains, "query", (*subject).printQuery, "`granary query` for a value that one grain has"),
	commandRows(activeGrains, "grains-list", (*subject).printActive, "`granary grains list`, 100 a page"),
)

func commandRows(on *structure, verb string, call func(*subject, context.Context, *caller) error, what string) []*row {
	return atBothSizes(on, verb, call, what+": opening the store and connecting included, starting a process not.")
}

func varied(rows []*row) []*row {
	for _, r := range rows {
		r.varied = true
	}
	return rows
}
