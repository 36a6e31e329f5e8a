// Package transfer moves a stopped cluster's data out of one store and into another.
//
// It copies records as they are, with their versions, and so needs to know nothing
// of them but their areas. docs/cli.md describes the file.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/store"
)

var (
	// ErrNotEmpty means that an import would overwrite data.
	ErrNotEmpty = errors.New("it already has data, which an import never overwrites")
	// ErrChanged means that an export would not show the data as of one moment.
	ErrChanged = errors.New("the cluster's data changed while it was being read")
	// ErrOvertaken means that a second import has taken the place of this one.
	ErrOvertaken = errors.New("another import into the cluster has taken over")
)

// IsRefusal reports whether a guard, rather than a failure, ended a transfer.
func IsRefusal(err error) bool {
	return errors.Is(err, ErrNotEmpty) || errors.Is(err, ErrChanged) || errors.Is(err, ErrOvertaken) ||
		errors.Is(err, membership.ErrRunning) || errors.Is(err, keyspace.ErrImporting)
}

// A Cluster is the source of an export, or the target of an import.
type Cluster struct {
	Store store.Store
	Name  string
	// Timeout bounds each request to the store. The whole may take any time.
	Timeout time.Duration
	// Progress, if set, hears what is being done and how much of it is.
	Progress func(step string, done Totals)
}

// Totals count records, and the bytes of their keys and values.
type Totals struct {
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

func (t *Totals) add(records []store.Record) {
	for _, r := range records {
		t.Records, t.Bytes = t.Records+1, t.Bytes+int64(len(r.Key)+len(r.Value))
	}
}

// moves reports whether an area of the data table is part of an export. The others,
// like all of the control table, belong to one run of a cluster.
func moves(area keyspace.Area) bool {
	return area != keyspace.Directory && area != keyspace.Fences && area != keyspace.Health && area != keyspace.Importing
}

func (c Cluster) prefix() string { return c.Name + "\x00" }

func (c Cluster) report(step string, done Totals) {
	if c.Progress != nil {
		c.Progress(step, done)
	}
}

func (c Cluster) confirmStopped(ctx context.Context) (*membership.Stopped, error) {
	c.report("checking that no silo is alive", Totals{})
	return membership.ConfirmStopped(ctx, c.Store.Control(), c.Name)
}

func (c Cluster) scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	records, err := c.Store.Data().Scan(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("reading the store: %w", err)
	}
	return records, nil
}

// areas returns those that move and have any record, in order.
func (c Cluster) areas(ctx context.Context) (areas []keyspace.Area, _ error) {
	r := store.Prefix(c.prefix(), 1)
	for r.From += "\x00"; r.From < r.Before; {
		first, err := c.scan(ctx, r)
		if err != nil || len(first) == 0 {
			return areas, err
		}
		start := first[0].Key[:len(c.prefix())+1]
		if area := keyspace.Area(start[len(start)-1]); moves(area) {
			areas = append(areas, area)
		}
		r.From = store.Prefix(start, 1).Before
	}
	return areas, nil
}

// scanRecords is how many records one scan asks for.
const scanRecords = 1024

// walk yields the records of the areas, a few at a time, with keys that start at
// the area's letter.
func (c Cluster) walk(ctx context.Context, areas []keyspace.Area) iter.Seq2[[]store.Record, error] {
	return func(yield func([]store.Record, error) bool) {
		for _, area := range areas {
			for r, more := store.Prefix(c.prefix()+string([]byte{byte(area)}), scanRecords), true; more; {
				records, err := c.scan(ctx, r)
				if err != nil {
					yield(nil, err)
					return
				}
				if len(records) == 0 {
					break
				}
				r, more = r.Rest(records)
				for i := range records {
					records[i].Key = records[i].Key[len(c.prefix()):]
				}
				if !yield(records, nil) {
					return
				}
			}
		}
	}
}
