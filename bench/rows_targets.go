package main

import (
	"context"
	"slices"
)

// targetRows are the workloads that the project has set itself targets for.
var targetRows = slices.Concat([]*row{
	{
		name: "local-seq", callers: 1, grains: 1,
		metric: timePerCall, target: target{factor: 1.5, of: floor},
	},
	{
		name: "local-hop", callers: 1, grains: 1, deadline: true,
		metric: timePerCall, target: target{factor: 1.1, of: floor},
		note: "Granary and the floor get a fresh context deadline for each call. " +
			"The peers set a timer for every request anyway, so they repeat `local-seq`.",
	},
	{
		name: "local-struct", callers: 1, grains: 1, method: sum,
		metric: timePerCall, target: target{factor: 6, of: floor, row: "local-seq"},
		note: "Granary copies the 20 structs and virtual actors encode them. Plain actors and Hollywood share a pointer.",
	},
	{
		name: "local-many", callers: 128, grains: 1000,
		metric: callRate, target: target{factor: 0.6, of: floor},
	},
	{
		name: "local-hot", callers: 128, grains: 1,
		metric: callRate, target: target{factor: 0.35, of: floor},
	},
	{
		name: "worker", callers: 128, grains: 1, pool: true,
		metric: callRate, target: target{factor: 0.3, of: floor, row: "local-many"},
		note: "Plain actors use a round-robin router. Each pool has up to GOMAXPROCS members.",
	},
	{
		name: "remote-seq", callers: 1, grains: 1, hosts: otherProcess,
		metric: latency(0.5), target: target{factor: 1.2, of: floor},
		note: "The figure is the median call.",
	},
	{
		name: "remote-many", callers: 256, grains: 1000, hosts: otherProcess,
		metric: callRate, target: target{factor: 0.6, of: floor},
	},
	{
		name: "remote-1k", callers: 256, grains: 1000, hosts: otherProcess, method: echo, payload: 1024,
		metric: callRate, target: target{factor: 0.8, of: floor},
	},
	{
		name: "activate-local", callers: 1, grains: 200_000, fresh: true,
		metric: timePerCall, target: target{factor: 40, of: floor, row: "local-seq"},
		note: "Plain actors and Hollywood have no directory: they spawn an actor and call it.",
	},
	{
		name: "activate-cluster", callers: 256, grains: 200_000, fresh: true, hosts: bothProcesses,
		metric: callRate, target: target{factor: 0.12, of: floor, row: "remote-many"},
		note: "Both processes host the type, and each runtime places grains as it does by default.",
	},
	{
		name: "idle-bytes", callers: 1, grains: 50_000, fresh: true,
		metric: heapPerGrain, target: target{factor: 512},
		note: "Live heap and stacks, with the key and a 16-byte grain. Plain actors and Hollywood have no directory.",
	},
},
	durableWork(nil),
	durableWork(onPostgres),
	durableWork(onRedis),
	atBothSizes(bigDirectory, "add", (*subject).addToDirectory, "Each new key is removed again, outside the figure."),
	atBothSizes(bigDirectory, "remove", (*subject).removeFromDirectory, "A random key, which is added again outside the figure."),
	atBothSizes(bigDirectory, "contains", (*subject).findInDirectory, "A random key that is there."),
	atBothSizes(bigDirectory, "page", (*subject).pageDirectory, "100 keys, each page following the last."),
	atBothSizes(collection, "add", (*subject).addToCollection, "Each new item is removed again, outside the figure."),
	atBothSizes(collection, "remove", (*subject).removeFromCollection, "A random item, by value. It is added again outside the figure."),
	atBothSizes(collection, "page", (*subject).pageCollection, "100 items, each page following the last."),
	atBothSizes(index, "lookup", (*subject).findInIndex, "`Equal` for a random value, which one grain has. Each grain has 100."),
)

// durableWork returns the rows that run on every store. Those of SQLite have no suffix.
func durableWork(on *backend) []*row {
	suffix, many := "", 4.0
	if on != nil {
		suffix, many = "-"+on.name, on.many
	}
	halfOfDurableMany := target{factor: 0.5, of: granarySilos, row: "durable-many" + suffix}
	return []*row{
		{
			name: "durable-seq" + suffix, backend: on, callers: 1, grains: 1, method: write, payload: 100,
			metric: callRate, target: target{factor: 0.7, of: baseline},
		},
		{
			name: "durable-many" + suffix, backend: on, callers: 256, grains: 1000, method: write, payload: 100,
			metric: callRate, target: target{factor: many, of: baseline},
		},
		{
			name: "durable-indexed" + suffix, backend: on, callers: 256, grains: 1000, method: write, payload: 100, indexed: true,
			metric: callRate, target: halfOfDurableMany,
			note: "`durable-many` with one index, whose value changes on every write.",
		},
		{
			name: "directory-add-many" + suffix, backend: on, callers: 256, grains: 1,
			operation: &operation{on: bigDirectory, call: (*subject).growDirectory, grows: true},
			metric:    callRate, target: halfOfDurableMany,
		},
		{
			name: "collection-add-many" + suffix, backend: on, callers: 256, grains: 1,
			operation: &operation{on: collection, call: (*subject).growCollection, grows: true},
			metric:    callRate, target: halfOfDurableMany,
		},
	}
}

// atBothSizes holds an operation at a million entries to twice its cost at ten thousand.
func atBothSizes(on *structure, verb string, call func(*subject, context.Context, *caller) error, note string) []*row {
	name := on.name + "-" + verb
	small := row{name: name + "-10k", callers: 1, grains: 1, operation: &operation{on: on, call: call}, entries: 10_000, metric: timePerOperation}
	large := small
	large.name, large.entries, large.note = name+"-1m", 1_000_000, note
	large.target = target{factor: 2, of: granarySilos, row: small.name}
	return []*row{&small, &large}
}
