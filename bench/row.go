package main

import (
	"cmp"
	"slices"
	"time"
)

var rows = slices.Concat(targetRows, wideRows, tailRows)

// groups are names for many rows.
var groups = map[string][]*row{
	"targets": targetRows, "wide": wideRows, "tail": tailRows,
	"keys": keyRows, "payloads": payloadRows, "patterns": patternRows, "contexts": contextRows,
	"storage": storageRows, "tools": toolRows,
}

// A row is one workload, described without regard to any runtime.
type row struct {
	name     string
	method   method
	payload  int // bytes, for echo and write
	callers  int
	grains   int
	hosts    hosts
	deadline bool // each call has a deadline of its own
	pool     bool // a key names a pool of stateless workers
	fresh    bool // each call goes to a new grain, until the grains run out
	overHTTP bool // calls are JSON requests
	metric   metric
	target   target
	note     string

	// beside, if not nil, lists the only contenders that run beside Granary.
	beside []*contender

	keyKind     *keyKind // nil is a string
	varied      bool     // keys are drawn from the seed
	skewed      bool     // a few of the grains get most of the calls
	lines       int      // of the order that revise carries
	fan         int      // the grains that one call of fanOut reaches
	batch       int      // if set, one call stands for this many in the figure
	cancellable bool     // each call has a context that can be cancelled
	reentrant   bool
	work        time.Duration // how long echo keeps a core busy
	client      bool          // the callers' process is a client, not a silo
	observed    observation
	arrivals    *arrivals // if set, calls come on a schedule
	types       int       // if set, a call runs the generator on this many grain types

	seed uint64 // of every varied input; the job sets it

	backend   *backend   // nil is SQLite
	indexed   bool       // the state that write stores has an index
	operation *operation // if set, is called in place of method
	entries   int        // what its structure holds before the clock starts
}

// runsOn reports whether c has what the row measures.
func (r *row) runsOn(c *contender) bool {
	if r.beside != nil {
		return c == granarySilos || slices.Contains(r.beside, c)
	}
	if r.overHTTP {
		return c == granarySilos || c == baseline
	}
	return c.runs(r) && (c == granarySilos || !r.indexed && r.operation == nil && r.observed == unobserved)
}

// shrunk returns r with its large counts divided by n.
func (r row) shrunk(n int) *row {
	if !r.fresh && r.grains > 1000 {
		r.grains = max(r.grains/n, 1000)
	}
	if r.entries > pageLimit {
		r.entries = max(r.entries/n/pageLimit, 1) * pageLimit
	}
	for _, size := range []*int{&r.fan, &r.types} {
		if *size > 0 {
			*size = max(*size/n, 2)
		}
	}
	return &r
}

// counted is how many calls the figure takes one call for.
func (r *row) counted() int64 {
	if r.operation != nil && r.operation.whole {
		return int64(r.entries)
	}
	return int64(max(r.batch, 1))
}

func (r *row) String() string { return r.name }

// referenceRow names the row whose figure the target multiplies.
func (r *row) referenceRow() string { return cmp.Or(r.target.row, r.name) }

// A method is what a call asks of its grain. Every method also counts the call.
type method int

const (
	count  method = iota // return the number of calls so far
	sum                  // return the sum of the items' numbers
	echo                 // return the payload
	write                // store the payload, and return the number of writes so far
	revise               // return the order
	chain                // count, by way of two other grains
	fanOut               // have one grain ask many to count, and return how many did
	notify               // count without a reply, for all of a batch but its last call
)

// hosts says where a row's grains live, seen from the callers.
type hosts int

const (
	sameProcess hosts = iota
	otherProcess
	bothProcesses
)

// A target bounds Granary's figure: from below for a rate, otherwise from above.
// A row that is only there to be compared with has the zero target.
type target struct {
	factor float64
	of     *contender // whose figure the factor multiplies; nil makes it absolute
	row    string     // which of its figures, if not this row's
}
