package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver under Granary's store
)

type plainSQLite struct {
	*sql.DB
	prepared *sql.Stmt
}

func openPlainSQLite(dir string) (plainStore, error) {
	db, err := sql.Open("sqlite", filepath.Join(dir, "baseline.db")+
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return &plainSQLite{DB: db}, nil
}

func (p *plainSQLite) create(ctx context.Context, keys []string) error {
	tx, err := p.BeginTx(ctx, nil)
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
	if err := tx.Commit(); err != nil {
		return err
	}
	p.prepared, err = p.Prepare(`UPDATE documents SET version = version + 1, payload = ? WHERE key = ? AND version = ?`)
	return err
}

func (p *plainSQLite) update(ctx context.Context, key string, version int64, payload []byte) (bool, error) {
	result, err := p.prepared.ExecContext(ctx, payload, key, version)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed == 1, err
}

func (p *plainSQLite) sumOfVersions(ctx context.Context) (total int64, err error) {
	err = p.QueryRowContext(ctx, `SELECT sum(version) FROM documents`).Scan(&total)
	return total, err
}
