package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	_ "modernc.org/sqlite" // the driver under Granary's store
)

var baseline = &contender{
	name: "baseline",
	note: "database/sql on Granary's SQLite driver, with WAL, full sync and one prepared conditional UPDATE for each write. " +
		"Writers queue for one connection, since SQLite has one write lock. " +
		"Files go in the temporary directory: set TMPDIR if that is not a real disk.",
	runs:  func(r *row) bool { return r.method == write },
	start: startBaseline,
}

// A record remembers a row's version. Its lock keeps writers from conflicting,
// as turns do, so that the baseline pays for no read and no retry.
type record struct {
	mu sync.Mutex
	counter
}

func startBaseline(s setup) (*node, error) {
	db, err := openBaseline(s.dir)
	if err != nil {
		return nil, err
	}
	keys := s.keys()
	if err := createDocuments(db, keys); err != nil {
		return nil, err
	}
	records := make(map[string]*record, len(keys))
	for _, key := range keys {
		records[key] = new(record)
		records[key].enlist()
	}
	update, err := db.Prepare(`UPDATE documents SET version = version + 1, payload = ? WHERE key = ? AND version = ?`)
	if err != nil {
		return nil, err
	}
	call := func(ctx context.Context, from *caller, key string) (reply, error) {
		r := records[key]
		r.mu.Lock()
		defer r.mu.Unlock()
		result, err := update.ExecContext(ctx, from.payload, key, r.calls)
		if err != nil {
			return reply{}, err
		}
		if changed, err := result.RowsAffected(); err != nil || changed != 1 {
			return reply{}, errors.Join(err, fmt.Errorf("the update changed %d rows", changed))
		}
		return reply{number: r.count()}, nil
	}
	stored := func() (total int64, err error) {
		defer update.Close()
		if err := db.Close(); err != nil {
			return 0, err
		}
		reopened, err := openBaseline(s.dir)
		if err != nil {
			return 0, err
		}
		err = reopened.QueryRow(`SELECT sum(version) FROM documents`).Scan(&total)
		return total, errors.Join(err, reopened.Close())
	}
	return &node{call: call, stored: stored}, nil
}

func openBaseline(dir string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", filepath.Join(dir, "baseline.db")+
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}

func createDocuments(db *sql.DB, keys []string) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	_, err = tx.Exec(`CREATE TABLE documents (key TEXT PRIMARY KEY, version INTEGER NOT NULL, payload BLOB) WITHOUT ROWID`)
	for i := 0; i < len(keys) && err == nil; i++ {
		_, err = tx.Exec(`INSERT INTO documents (key, version) VALUES (?, 0)`, keys[i])
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
