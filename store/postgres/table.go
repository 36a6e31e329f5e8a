package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

// readBytes bounds the result of a Scan with a vast budget, which could grow
// to many times a machine's memory.
const readBytes = 1 << 30

// pastLastKey stands for no upper bound.
var pastLastKey = bytes.Repeat([]byte{0xff}, rules.Limits().KeyBytes+1)

// A table calls the routines that routines.sql defines for it.
type table struct {
	pool                       *pool
	getSQL, scanSQL, commitSQL string
	readBytes                  int
}

func newTable(p *pool, schema, name string) *table {
	routine := names{schema, name}.Routine
	return &table{
		pool:    p,
		getSQL:  "SELECT * FROM " + routine("get") + "($1::bytea[], $2::bigint)",
		scanSQL: "SELECT * FROM " + routine("scan") + "($1::bytea, $2::bytea, $3::boolean, $4::bigint, $5::bigint)",
		commitSQL: "CALL " + routine("commit") + "($1::bytea[], $2::integer[], $3::bigint[], $4::bigint[], " +
			"$5::bytea[], $6::integer[], $7::bigint, $8::bigint, NULL)",
		readBytes: readBytes,
	}
}

func (t *table) Limits() store.Limits { return rules.Limits() }

func (t *table) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if err := rules.CheckKeys(keys); err != nil {
		return nil, err
	}
	records := make([]store.Record, len(keys))
	size := 0
	for i, key := range keys {
		records[i].Key = key
		size += len(key)
	}
	wanted := newArray(pgtype.ByteaOID, len(keys), size)
	for _, key := range keys {
		wanted = addBytes(wanted, key)
	}
	err := t.read(ctx, t.getSQL, [][]byte{wanted, int64Arg(store.GetBytes)}, func(place []byte, version store.Version, value []byte) error {
		if len(place) != 8 || binary.BigEndian.Uint64(place) >= uint64(len(records)) {
			return errReply
		}
		r := &records[binary.BigEndian.Uint64(place)]
		r.Version, r.Value = version, value
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The server left out what lies past the budget, which must not pass for absent.
	spent := 0
	for i := range records {
		if spent += len(records[i].Value); spent >= store.GetBytes {
			return records[:i+1], nil
		}
	}
	return records, nil
}

func (t *table) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := rules.CheckRange(r); err != nil {
		return nil, err
	}
	before := pastLastKey
	if r.Before != "" {
		before = []byte(r.Before)
	}
	var records []store.Record
	args := [][]byte{[]byte(r.From), before, boolArg(r.Reverse), int64Arg(r.Limit), int64Arg(r.Budget())}
	err := t.read(ctx, t.scanSQL, args, func(key []byte, version store.Version, value []byte) error {
		records = append(records, store.Record{Key: string(key), Version: version, Value: value})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// read streams rows that end in a version and a value, which each may keep.
func (t *table) read(ctx context.Context, sql string, args [][]byte, each func([]byte, store.Version, []byte) error) error {
	size := 0
	err := t.pool.call(ctx, sql, args, func(row [][]byte) error {
		if len(row) != 3 || len(row[1]) != 8 {
			return errReply
		}
		if size += len(row[0]) + len(row[2]); size > t.readBytes {
			return fmt.Errorf("%w: one read returns at most %d bytes; ask for fewer records", store.ErrInvalid, t.readBytes)
		}
		return each(row[0], store.Version(binary.BigEndian.Uint64(row[1])), bytes.Clone(row[2]))
	})
	if errors.Is(err, errInterrupted) {
		err = store.ErrClosed
	}
	return wrap(err)
}

func (t *table) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if err := rules.CheckGroup(g); err != nil {
		return nil, err
	}
	var failed []int
	answered := false
	err := t.pool.call(ctx, t.commitSQL, commitArgs(g), func(row [][]byte) error {
		if answered = len(row) == 1 && row[0] != nil; answered {
			failed = array(row[0]).int32s()
		}
		return nil
	})
	if err != nil {
		return nil, wrap(err)
	}
	if !answered {
		return nil, wrap(errReply)
	}
	applied := make([]bool, len(g.Batches))
	for i := range applied {
		applied[i] = true
	}
	for _, batch := range failed {
		switch {
		case batch == guards:
			return nil, store.ErrGuard
		case batch < 0 || batch >= len(applied):
			return nil, wrap(errReply)
		}
		applied[batch] = false
	}
	return applied, nil
}

// probe commits nothing, to learn at once whether commits can reach the server.
func (t *table) probe(ctx context.Context) error {
	return t.pool.call(ctx, t.commitSQL, commitArgs(store.Group{}), func([][]byte) error { return nil })
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("postgres: %w", err)
}
