package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// sharedOptions never create a file. Granary's writers take turns before they
// reach SQLite, so its own polling wait is only for other programs, and for the
// recovery of a log after a crash.
const sharedOptions = "mode=rw&_pragma=busy_timeout(2000)&_pragma=temp_store(MEMORY)"

// A conn is a connection of the driver, used without database/sql, whose pool,
// locks and conversions would cost about as much as a statement does. It serves
// one goroutine at a time.
//
// Statements run without a context, which the driver would watch on a goroutine
// for each of them. They are short, and callers check between them.
type conn struct {
	driver   driver.Conn
	prepared map[string]statement
	args     []driver.NamedValue
	key      []byte
}

type statement interface {
	driver.StmtExecContext
	driver.StmtQueryContext
	io.Closer
}

func connect(path, options string) (*conn, error) {
	// A URI escapes the characters of a path that SQLite would take for syntax.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	c, err := new(sqlite.Driver).Open(uri.String())
	if err != nil {
		return nil, err
	}
	return &conn{driver: c, prepared: make(map[string]statement), key: []byte{}}, nil
}

func (c *conn) close() error {
	var errs []error
	for _, s := range c.prepared {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, c.driver.Close())...)
}

// bind returns the statement for sql, which stays prepared, and its arguments.
func (c *conn) bind(sql string, args []any) (statement, []driver.NamedValue, error) {
	s, ok := c.prepared[sql]
	if !ok {
		prepared, err := c.driver.Prepare(sql)
		if err != nil {
			return nil, nil, err
		}
		s = prepared.(statement)
		c.prepared[sql] = s
	}
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	return s, c.args, nil
}

// exec runs a statement, and reports whether it changed a row.
func (c *conn) exec(sql string, args ...any) (changed bool, err error) {
	s, named, err := c.bind(sql, args)
	if err != nil {
		return false, err
	}
	defer clear(named)
	result, err := s.ExecContext(context.Background(), named)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// script runs statements that take no arguments.
func (c *conn) script(sql string) error {
	_, err := c.exec(sql)
	return err
}

// query calls visit with each row, until it fails.
func (c *conn) query(sql string, visit func(row []driver.Value) error, args ...any) error {
	s, named, err := c.bind(sql, args)
	if err != nil {
		return err
	}
	rows, err := s.QueryContext(context.Background(), named)
	if err != nil {
		return err
	}
	row := make([]driver.Value, len(rows.Columns()))
	for err == nil {
		if err = rows.Next(row); err == nil {
			err = visit(row)
		}
	}
	if closeErr := rows.Close(); errors.Is(err, io.EOF) {
		return closeErr
	}
	return err
}

// transact runs body between begin and a commit, or rolls back.
func (c *conn) transact(begin string, body func() error) error {
	err := c.script(begin)
	if err == nil {
		err = body()
	}
	if err == nil {
		err = c.script("COMMIT")
	}
	if err != nil {
		// This fails when SQLite has already rolled back by itself.
		_ = c.script("ROLLBACK")
	}
	return err
}

// blob returns key as an argument that SQLite compares as bytes. It is valid
// until the next call.
func (c *conn) blob(key string) []byte {
	c.key = append(c.key[:0], key...)
	return c.key
}

func pragma[T any](c *conn, text string) (value T, err error) {
	err = c.query("PRAGMA "+text, func(row []driver.Value) error {
		value, _ = row[0].(T)
		return nil
	})
	return value, err
}

func isNotADatabase(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code() == sqlite3.SQLITE_NOTADB
}
