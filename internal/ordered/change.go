package ordered

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// MaxValues bounds the values of one change. With the header and a segment of
	// the filter, their records fill a batch.
	MaxValues = (persist.MaxBatchOps - 2) / 2
	// GroupBytes bounds the values that one commit reads and writes.
	GroupBytes = 8 << 20

	// lookupTimeout is how long a group waits for a store that is away.
	lookupTimeout = 30 * time.Second
)

// A Verb is a kind of change. The numbers travel between silos.
type Verb uint8

// The kinds of change.
const (
	// AddKeys appends those of Values that are absent.
	AddKeys Verb = iota + 1
	// RemoveKey removes the key Values[0].
	RemoveKey
	// Append appends Values.
	Append
	// RemoveID removes entry ID, if it has the fingerprint Values[0] or none is given.
	RemoveID
	// RemoveSum removes the earliest entry after ID with the fingerprint Values[0].
	// If ID is 0 and some fingerprints are from another version of the type, it only
	// returns the last such id, up to which the caller must compare values itself.
	RemoveSum
	// Replace gives entry ID the value Values[0], if it has the fingerprint Values[1].
	Replace
	// Clear removes everything.
	Clear
)

// A Change is applied whole or not at all.
type Change struct {
	Verb Verb
	// Holds describes the type of the values, to compare with the list's.
	Holds  string
	Values []string
	ID     uint64
	// MaxLen, unless 0, is the length past which AddKeys is refused.
	MaxLen uint64
	// Foreign says that the value of a Replace has fields which Holds lacks.
	Foreign bool
}

// A Result says how many entries a change touched, and for Append the first id.
type Result struct {
	Changed int
	ID      uint64
}

// ErrFull is the cause when a change would take a list past its MaxLen.
var ErrFull = errors.New("the directory is full")

type pending struct {
	Change
	result           Result
	refusal, failure error
}

// Change commits c together with whatever other changes wait. After a refusal,
// nothing has happened. After a failure, the activation has been discarded.
func (l *List) Change(ctx context.Context, c Change) (result Result, refusal, failure error) {
	// In a group, this refusal would share the doubt about a commit that fails.
	if err := l.header.check(c.Holds); err != nil {
		return Result{}, err, nil
	}
	p := &pending{Change: c}
	if err := l.queue.Do(ctx, p, l.settle); err != nil {
		return Result{}, err, nil
	}
	return p.result, p.refusal, p.failure
}

// settle commits as many of the waiting changes as fit one batch.
func (l *List) settle(waiting []*pending) int {
	if waiting[0].Verb == Clear {
		l.clear(waiting[0])
		return 1
	}
	n, ops := l.fit(waiting)
	group := waiting[:n]
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	d := &draft{list: l, header: l.header, batch: make(store.Batch, 1, 2+ops), version: store.NewVersion(), written: make(map[string]int, ops)}
	d.header.writers = slices.Clone(d.header.writers)
	d.plan(ctx, group)
	if len(d.batch) > 1 {
		err := l.commit(d.header, d.batch)
		for _, p := range group {
			p.failure = err
		}
	}
	return n
}

// fit returns how many changes share the next commit, and a bound on their operations.
func (l *List) fit(waiting []*pending) (n, ops int) {
	size := 0
	for i, p := range waiting {
		more := 2 * max(1, len(p.Values))
		for _, v := range p.Values {
			size += len(v)
		}
		if p.Verb == RemoveID || p.Verb == Replace {
			size += int(l.header.largest)
		}
		if i > 0 && (p.Verb == Clear || ops+more > 2*MaxValues || size > GroupBytes) {
			return i, ops
		}
		ops += more
	}
	return len(waiting), ops
}

// clear starts a new era, which hides every record of the old one at once.
func (l *List) clear(p *pending) {
	h := l.header
	if p.refusal = h.check(p.Holds); p.refusal == nil && h.next > h.first {
		p.failure = l.commit(header{first: h.next, next: h.next, largest: h.largest, sweeping: true}, make(store.Batch, 1))
	}
}
