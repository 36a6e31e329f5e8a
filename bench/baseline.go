package main

import (
	"context"
	"errors"
	"sync"
)

var baseline = &contender{
	name: "baseline",
	note: "The driver under Granary's store, with the same sync setting and one prepared conditional write for each call: " +
		"an UPDATE, or on Redis a script. On SQLite, writers queue for one connection of database/sql, since there is one write lock. " +
		"On PostgreSQL and Redis each writer has a connection, to a private server on this machine. " +
		"Files go in the temporary directory: set TMPDIR if that is not a real disk.",
	runs:  func(r *row) bool { return r.method == write },
	start: startBaseline,
}

// A plainStore keeps versioned documents as a user would without Granary.
type plainStore interface {
	// create stores a document at version 0 for each key.
	create(ctx context.Context, keys []string) error
	// update raises a document's version, and reports whether that was the given one.
	update(ctx context.Context, key string, version int64, payload []byte) (bool, error)
	sumOfVersions(ctx context.Context) (int64, error)
	Close() error
}

// A record remembers a row's version. Its lock keeps writers from conflicting,
// as turns do, so that the baseline pays for no read and no retry.
type record struct {
	mu sync.Mutex
	counter
}

func startBaseline(s setup) (*node, error) {
	if s.overHTTP {
		return startBareHTTP(s)
	}
	db, err := openPlain(s)
	if err != nil {
		return nil, err
	}
	keys := s.keys()
	if err := db.create(context.Background(), keys); err != nil {
		return nil, err
	}
	records := make(map[string]*record, len(keys))
	for _, key := range keys {
		records[key] = new(record)
		records[key].enlist()
	}
	call := func(ctx context.Context, from *caller, key string) (reply, error) {
		r := records[key]
		r.mu.Lock()
		defer r.mu.Unlock()
		if updated, err := db.update(ctx, key, r.calls, from.payload); err != nil || !updated {
			return reply{}, errors.Join(errors.New("the document was not updated"), err)
		}
		return reply{number: r.count()}, nil
	}
	stored := func() (int64, error) {
		if err := db.Close(); err != nil {
			return 0, err
		}
		reopened, err := openPlain(s)
		if err != nil {
			return 0, err
		}
		total, err := reopened.sumOfVersions(context.Background())
		return total, errors.Join(err, reopened.Close())
	}
	return &node{call: call, stored: stored}, nil
}

func openPlain(s setup) (plainStore, error) {
	if s.backend == nil {
		return openPlainSQLite(s.dir)
	}
	url, err := s.storeURL()
	if err != nil {
		return nil, err
	}
	return s.backend.baseline(url, s.callers)
}
