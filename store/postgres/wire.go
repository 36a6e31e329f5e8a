package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

var (
	allBinary = []int16{pgtype.BinaryFormatCode}
	errReply  = errors.New("the server's reply is not what Granary's routines return")
)

// call runs a statement in one round trip, with arguments and results in binary
// form, and passes each row to each, which must copy what it keeps. The casts in
// sql give the arguments' types, so the server need not be asked for them.
func (p *pool) call(ctx context.Context, sql string, args [][]byte, each func(row [][]byte) error) error {
	return p.use(ctx, func(ctx context.Context, c *pgx.Conn) error {
		rows, err := p.send(ctx, c, sql, args)
		if err != nil {
			return err
		}
		for rows.NextRow() {
			if err := each(rows.Values()); err != nil {
				return err // the connection is discarded with the rest unread
			}
		}
		_, err = rows.Close()
		return err
	})
}

func (p *pool) send(ctx context.Context, c *pgx.Conn, sql string, args [][]byte) (*pgconn.ResultReader, error) {
	if p.prepares {
		direct, err := isDirect(ctx, c.PgConn())
		if err != nil {
			return nil, err
		}
		if direct {
			prepared, err := c.Prepare(ctx, sql, sql) // once a connection
			if err != nil {
				return nil, err
			}
			return c.PgConn().ExecStatement(ctx, prepared, args, allBinary, allBinary), nil
		}
	}
	return c.PgConn().ExecParams(ctx, sql, args, nil, allBinary, allBinary), nil
}

// isDirect reports whether c keeps one server process, and so its prepared
// statements. A pooler gives itself away by announcing a process id of its own.
func isDirect(ctx context.Context, c *pgconn.PgConn) (bool, error) {
	const key = "granary.direct"
	direct, known := c.CustomData()[key].(bool)
	if !known {
		results, err := c.Exec(ctx, "SELECT pg_catalog.pg_backend_pid()").ReadAll()
		if err != nil {
			return false, fmt.Errorf("trying a new connection: %w", err)
		}
		direct = string(results[0].Rows[0][0]) == strconv.FormatUint(uint64(c.PID()), 10)
		c.CustomData()[key] = direct
	}
	return direct, nil
}

// An array is a one-dimensional array without nulls, in binary form: five words
// of header, then each element after its length. Building it here costs one
// allocation, where the driver's encoder spends some on each element.
type array []byte

const arrayHeader = 5 * 4

// newArray starts an array of n elements that have the given bytes in all.
func newArray(element uint32, n, bytes int) array {
	a := make(array, 0, arrayHeader+4*n+bytes)
	for _, word := range [...]uint32{1, 0, element, uint32(n), 1} { // dimensions, nulls, type, length, first index
		a = binary.BigEndian.AppendUint32(a, word)
	}
	return a
}

func addBytes[T string | []byte](a array, v T) array {
	return append(binary.BigEndian.AppendUint32(a, uint32(len(v))), v...)
}

func (a array) addInt32(v int) array {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(a, 4), uint32(v))
}

func (a array) addInt64(v uint64) array {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(a, 8), v)
}

// int32s reads an array of integers. An empty one has a shorter header.
func (a array) int32s() (values []int) {
	for at := arrayHeader; at+8 <= len(a); at += 8 {
		values = append(values, int(int32(binary.BigEndian.Uint32(a[at+4:]))))
	}
	return values
}

func int64Arg(v int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(v)) }

func boolArg(v bool) []byte {
	if v {
		return []byte{1}
	}
	return []byte{0}
}
