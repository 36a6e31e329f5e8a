package persist

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// sharedReadKeys is the size at which a round trip takes on no more loads.
const sharedReadKeys = 256

// A Record is one stored state. One that does not exist has version
// [store.Absent].
type Record struct {
	Version store.Version
	// Value is the payload, out of its envelope. The caller owns it.
	Value []byte
	// Entries is the envelope's list of index entries, if it has one.
	Entries []byte
	// Shape counts the upgrades that the payload's type has had.
	Shape uint8
}

// Exists reports whether the store holds the state.
func (r Record) Exists() bool { return r.Version != store.Absent }

func open(stored store.Record) (Record, error) {
	r, err := unseal(stored.Value)
	r.Version = stored.Version
	return r, err
}

// A read is one load's share of a round trip.
type read struct {
	keys    []string
	records []store.Record
	err     error
	done    chan struct{}
}

// Load returns the named states of a grain, in order, all as of one moment unless
// they exceed [store.GetBytes]. While the store is away it retries until ctx ends.
// A record that is damaged, or that only a newer Granary can keep whole, is an error.
func (j *Journal) Load(ctx context.Context, id ident.GrainID, names ...string) ([]Record, error) {
	if len(names) == 0 {
		return nil, nil
	}
	if limit := j.limits.GroupOps / 2; len(names) > limit {
		return nil, fmt.Errorf("grain %v has %d states; the limit is %d", id, len(names), limit)
	}
	keys := make([]string, len(names))
	for i, name := range names {
		var err error
		if keys[i], err = stateKey(j.states, id, name); err != nil {
			return nil, fmt.Errorf("loading %s: %w", describe(id, name), err)
		}
	}
	stored, err := j.fetch(ctx, keys)
	if err != nil {
		return nil, fmt.Errorf("loading the state of grain %v: %w", id, err)
	}
	records := make([]Record, len(names))
	for i, s := range stored {
		if s.Version == store.Absent {
			continue
		}
		if records[i], err = open(s); err != nil {
			return nil, fmt.Errorf("loading %s: %w", describe(id, names[i]), err)
		}
	}
	return records, nil
}

// fetch reads keys in the next round trip. Each load retries on its own, so one
// whose record makes the store fail soon parts from its neighbours.
func (j *Journal) fetch(ctx context.Context, keys []string) ([]store.Record, error) {
	var pause backoff
	var last error
	for {
		r := &read{keys: keys, done: make(chan struct{})}
		for reads, answered := j.reads, false; !answered; {
			select {
			case reads <- r:
				reads = nil
			case <-r.done:
				answered = true
			case <-j.running.Done():
				return nil, fault.ErrStopped
			case <-ctx.Done():
				return nil, withLastError(ctx.Err(), last)
			}
		}
		if last = r.err; last == nil {
			return r.records, nil
		}
		if errors.Is(last, store.ErrClosed) {
			return nil, last
		}
		if !pause.wait(ctx) {
			return nil, withLastError(ctx.Err(), last)
		}
	}
}

// readLoop serves the loads that queued up during one round trip with the next.
func (j *Journal) readLoop() {
	// A load has at most half of GroupOps keys, so the last one still fits.
	enough := min(sharedReadKeys, j.limits.GroupOps/2)
	var reads []*read
	for {
		if len(reads) == 0 {
			select {
			case r := <-j.reads:
				reads = []*read{r}
			case <-j.running.Done():
				return
			}
		}
		var keys []string
		for _, r := range reads {
			keys = append(keys, r.keys[len(r.records):]...)
		}
		for len(keys) < enough && len(j.reads) > 0 {
			r := <-j.reads
			reads, keys = append(reads, r), append(keys, r.keys...)
		}

		var records []store.Record
		err := attempt(j.running, func(ctx context.Context) (err error) {
			records, err = j.table.Get(ctx, keys...)
			return err
		})
		reads = answer(reads, records, err)
	}
}

// answer deals out the result of a round trip, and returns the reads that its budget
// of bytes did not reach. One that it cut short starts again, so as to be of one
// moment, unless it had the whole budget to itself.
func answer(reads []*read, records []store.Record, err error) (left []*read) {
	for i, r := range reads {
		switch lacks := len(r.keys) - len(r.records); {
		case err != nil:
			r.err = err
		case lacks > len(records):
			if i == 0 {
				r.records = append(r.records, records...)
			}
			return slices.Clone(reads[i:]) // a copy keeps no answered read alive
		case r.records == nil:
			r.records, records = records[:lacks], records[lacks:]
		default:
			r.records, records = append(r.records, records[:lacks]...), records[lacks:]
		}
		close(r.done)
	}
	return nil
}
