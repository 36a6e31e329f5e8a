// Package store defines what Granary asks of a database: ordered keys, and
// atomic conditional writes. State, membership and everything else durable is
// built once, above this interface. Package storetest checks a back end.
package store

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
)

// A Store holds two independent tables. Whoever opened it closes it, after
// stopping the silos that use it.
type Store interface {
	// Data holds grains' state.
	Data() Table
	// Control holds membership. It shares no connection, queue or lock with
	// Data, so that heartbeats never wait behind writes of state.
	Control() Table
}

// A Table is an ordered map from keys, compared as bytes, to versioned values.
// It is safe for concurrent use, and linearizable: every operation sees all
// commits that returned before it began, from any process.
//
// A table keeps no reference to its arguments, and callers own its results.
type Table interface {
	// Get returns one record for each key, in order, all as of one moment.
	// An absent key has version [Absent]. It stops early once it has spent
	// [GetBytes], and then returns fewer records than keys; [GetAll] reads on.
	Get(ctx context.Context, keys ...string) ([]Record, error)

	// Scan returns the first records of a range, all as of one moment. It stops
	// at the range's limit or budget; [Range.Rest] tells that from the end.
	Scan(ctx context.Context, r Range) ([]Record, error)

	// Commit applies, in one durable and atomic step, each batch of the group
	// whose conditions all hold, and reports which did. If a guard fails it
	// applies nothing and returns [ErrGuard].
	//
	// After any error but [ErrGuard], [ErrInvalid] and [ErrClosed], the step may
	// have happened, or may still happen. Commit never retries it.
	Commit(ctx context.Context, g Group) (applied []bool, err error)

	// Limits returns the sizes that the table accepts.
	Limits() Limits
}

var (
	// ErrGuard means that a guard of a group failed, and nothing was applied.
	ErrGuard = errors.New("store: a guard of the commit failed")
	// ErrInvalid means that a request broke the rules of this package or a
	// table's limits, its room included, and nothing was applied.
	ErrInvalid = errors.New("store: invalid request")
	// ErrClosed means that the store's owner has closed it for good, and nothing
	// of this request was applied. Unlike an outage, it is not waited out.
	ErrClosed = errors.New("the store is closed")
)

// A Version is a token that a writer chooses for one write of one key. Versions
// have no order; a writer recognises its own write by it.
type Version uint64

const (
	// Absent is the version of a key that has no record.
	Absent Version = 0
	// Any is the condition that always holds.
	Any Version = math.MaxUint64
)

// NewVersion returns a random version, neither [Absent] nor [Any]. It fits a
// signed 64-bit column.
func NewVersion() Version { return Version(rand.Uint64N(math.MaxInt64)) + 1 }

// A Record is a key with its value.
type Record struct {
	Key     string
	Value   []byte
	Version Version
}

// Size is what a record takes from the budget of a scan.
func (r Record) Size() int { return len(r.Key) + len(r.Value) }

// A Group is the unit of [Table.Commit]: batches that share one round trip and
// one sync, and succeed or fail each on its own. A key that one operation
// writes appears nowhere else in the group.
type Group struct {
	// Guards are checks that hold back every batch.
	Guards  []Op
	Batches []Batch
}

// A Batch is applied whole or not at all.
type Batch []Op

// An Op is a condition on one key, and what to do to that key.
type Op struct {
	Kind Kind
	Key  string
	// If is the version that the key must have: exact, [Absent] or [Any].
	If Version
	// Value and Version are what a put writes.
	Value   []byte
	Version Version
}

// Kind is what an [Op] does.
type Kind uint8

// The kinds of operation.
const (
	Check Kind = iota
	Put
	Delete
)

// Limits are the sizes that a table accepts.
type Limits struct {
	// KeyBytes is at least 2 KiB.
	KeyBytes   int
	ValueBytes int
	// GroupOps and GroupBytes bound the operations of one commit, and the sum
	// of their keys and values. GroupOps also bounds the keys of one Get.
	GroupOps   int
	GroupBytes int
}

// Apply commits ops as a single batch, and reports whether its conditions held.
func Apply(ctx context.Context, t Table, ops ...Op) (bool, error) {
	applied, err := t.Commit(ctx, Group{Batches: []Batch{ops}})
	return err == nil && applied[0], err
}
