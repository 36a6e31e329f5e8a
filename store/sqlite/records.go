package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

const (
	selectVersion = `SELECT version FROM records WHERE key = ?`
	selectRecord  = `SELECT version, value FROM records WHERE key = ?`
	selectUp      = `SELECT version, value, key FROM records WHERE key >= ? AND key < ? ORDER BY key`
	selectDown    = selectUp + ` DESC`

	insert      = `INSERT INTO records (version, value, key) VALUES (?, ?, ?) ON CONFLICT (key) DO `
	putIfAbsent = insert + `NOTHING`
	putAlways   = insert + `UPDATE SET version = excluded.version, value = excluded.value`
	putIf       = `UPDATE records SET version = ?, value = ? WHERE key = ? AND version = ?`

	deleteAlways = `DELETE FROM records WHERE key = ?`
	deleteIf     = deleteAlways + ` AND version = ?`
)

// afterEveryKey stands in for a missing upper bound.
var afterEveryKey = strings.Repeat("\xff", rules.Limits().KeyBytes+1)

var (
	errDamaged    = errors.New("the database is damaged: a row has columns of the wrong type")
	errEnoughRows = errors.New("enough rows")
)

func (c *conn) get(ctx context.Context, keys []string) ([]store.Record, error) {
	records := make([]store.Record, len(keys))
	read := func() error {
		size := 0
		for i, key := range keys {
			if err := ctx.Err(); err != nil {
				return err
			}
			records[i].Key = key
			err := c.query(selectRecord, func(row []driver.Value) error { return fill(&records[i], row) }, c.blob(key))
			if err != nil {
				return err
			}
			if size += len(records[i].Value); size >= store.GetBytes {
				records = records[:i+1]
				break
			}
		}
		return nil
	}
	if len(keys) == 1 {
		return records, read()
	}
	err := c.transact("BEGIN", read)
	return records, err
}

// scan stops stepping once it is full. A LIMIT parameter would make SQLite plan
// the statement anew each time that it is bound.
func (c *conn) scan(ctx context.Context, r store.Range) (records []store.Record, err error) {
	sql := selectUp
	if r.Reverse {
		sql = selectDown
	}
	if r.Before == "" {
		r.Before = afterEveryKey
	}
	size := 0
	err = c.query(sql, func(row []driver.Value) error {
		key, _ := row[2].([]byte)
		record := store.Record{Key: string(key)}
		if err := fill(&record, row); err != nil {
			return err
		}
		if records, size = append(records, record), size+record.Size(); r.Full(len(records), size) {
			return errEnoughRows
		}
		return ctx.Err()
	}, c.blob(r.From), []byte(r.Before))
	if errors.Is(err, errEnoughRows) {
		err = nil
	}
	return records, err
}

// fill sets the version and value of record from the first two columns of row.
func fill(record *store.Record, row []driver.Value) error {
	version, isInteger := row[0].(int64)
	value, isBlob := row[1].([]byte)
	if !isInteger || !isBlob {
		return errDamaged
	}
	record.Version, record.Value = store.Version(version), value
	return nil
}

func (c *conn) commit(g store.Group) ([]bool, error) {
	applied := make([]bool, len(g.Batches))
	return applied, c.transact("BEGIN IMMEDIATE", func() error {
		held, err := c.hold(g.Guards)
		if err == nil && !held {
			return store.ErrGuard
		}
		for i := 0; i < len(g.Batches) && err == nil; i++ {
			applied[i], err = c.applyBatch(g.Batches[i])
		}
		return err
	})
}

// applyBatch checks every condition but the first, which the first statement
// checks itself. So a batch of one operation is one statement, and no batch
// needs a savepoint.
func (c *conn) applyBatch(batch store.Batch) (bool, error) {
	if len(batch) == 0 {
		return true, nil
	}
	held, err := c.hold(batch[1:])
	for i := 0; i < len(batch) && held && err == nil; i++ {
		if i == 0 || batch[i].Kind != store.Check {
			held, err = c.apply(&batch[i])
		}
	}
	return held, err
}

// apply performs op if its condition holds, and reports whether it did.
func (c *conn) apply(op *store.Op) (bool, error) {
	value := op.Value
	if value == nil {
		value = []byte{} // the driver binds nil as NULL
	}
	switch {
	case op.Kind == store.Put && op.If == store.Absent:
		return c.exec(putIfAbsent, int64(op.Version), value, c.blob(op.Key))
	case op.Kind == store.Put && op.If == store.Any:
		return c.exec(putAlways, int64(op.Version), value, c.blob(op.Key))
	case op.Kind == store.Put:
		return c.exec(putIf, int64(op.Version), value, c.blob(op.Key), int64(op.If))
	case op.Kind == store.Delete && op.If == store.Any:
		_, err := c.exec(deleteAlways, c.blob(op.Key))
		return true, err
	case op.Kind == store.Delete && op.If != store.Absent:
		return c.exec(deleteIf, c.blob(op.Key), int64(op.If))
	default:
		return c.holds(op)
	}
}

// hold reports whether the conditions of all ops hold.
func (c *conn) hold(ops []store.Op) (bool, error) {
	for i := range ops {
		if held, err := c.holds(&ops[i]); !held || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *conn) holds(op *store.Op) (bool, error) {
	if op.If == store.Any {
		return true, nil
	}
	current := store.Absent
	err := c.query(selectVersion, func(row []driver.Value) error {
		version, isInteger := row[0].(int64)
		if !isInteger {
			return errDamaged
		}
		current = store.Version(version)
		return nil
	}, c.blob(op.Key))
	return current == op.If, err
}
