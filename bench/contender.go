package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"
)

var contenders = []*contender{granarySilos, floor, baseline, protoVirtual, protoPlain, hollywood, grpcUnary}

// A contender is a column of the table: a runtime, or a stand-in for one.
type contender struct {
	name  string
	note  string
	runs  func(*row) bool
	start func(setup) (*node, error)

	ownTimers bool // every request has a timeout of its own, and takes no context
	maxGrains int  // if not zero, bounds the grains of a fresh row
	retries   int  // how often a failed measurement may be repeated
}

func (c *contender) String() string { return c.name }

// A setup tells a contender what to start in this process.
type setup struct {
	*row
	dir     string // shared by both processes, and by rows of the same structure and entries
	serving bool   // this is the process without callers
}

// hosting reports whether grains live in this process.
func (s setup) hosting() bool { return s.serving || s.hosts != otherProcess }

// keys names the grains that exist before the clock starts.
func (r *row) keys() []string {
	if r.fresh {
		return nil
	}
	keys := make([]string, r.grains)
	for i := range keys {
		keys[i] = key(i)
	}
	if r.varied {
		vary(keys, r.random())
	}
	return keys
}

func key(i int) string { return "grain-" + strconv.Itoa(i) }

// A node is a contender running in one process. It ends with that process.
type node struct {
	// call performs the row's method.
	call callFunc
	// meet, if set, receives the other process's address before any call.
	meet    func(address string) error
	address string
	// stored reopens the store and counts the writes that it holds.
	stored func() (int64, error)
	// audit, if set, checks the calls that were made, which no counter has seen.
	audit func(calls int64) error
	// leaseHolds, if set, reports whether the process may run grains now.
	leaseHolds func() bool
}

type callFunc func(ctx context.Context, from *caller, key string) (reply, error)

type reply struct {
	number  int64
	payload []byte
}

// A caller is one goroutine that makes a call at a time.
type caller struct {
	id      int
	payload []byte // starts with id, in four little-endian bytes
	// excused is the time that its calls have spent on what is not being measured.
	excused time.Duration
	// visited counts its calls, in rows that take inputs of their own in rotation.
	visited int
}

const (
	loopback = "127.0.0.1"
	// requestTimeout is for peers that need one with each request.
	requestTimeout = 5 * time.Second
)

// An item is the small struct of the method sum.
type item struct {
	Name   string
	Number int32
}

const (
	itemCount = 20
	itemSum   = itemCount * (itemCount + 1) / 2
)

func newItems() []item {
	items := make([]item, itemCount)
	for i := range items {
		items[i] = item{Name: "item-" + strconv.Itoa(i), Number: int32(i + 1)}
	}
	return items
}

// A counter counts one grain's calls, and is how a process knows what ran in
// it. It has no lock, so a runtime that overlaps turns loses counts and fails.
type counter struct {
	calls int64
	next  *counter
}

// counters is the head of a list of all the counters in this process.
var counters atomic.Pointer[counter]

// enlist makes c part of this process's tally.
func (c *counter) enlist() {
	for {
		if c.next = counters.Load(); counters.CompareAndSwap(c.next, c) {
			return
		}
	}
}

func (c *counter) count() int64 {
	c.calls++
	return c.calls
}

// A tally is what ran in one process.
type tally struct{ Calls, Grains int64 }

// takeTally must not run while calls do.
func takeTally() (t tally) {
	for c := counters.Load(); c != nil; c = c.next {
		if c.calls > 0 {
			t.Calls += c.calls
			t.Grains++
		}
	}
	return t
}
