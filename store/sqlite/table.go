package sqlite

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

const (
	readersMax = 4
	// closePatience bounds how long closing waits for other processes' commits.
	closePatience = 2 * time.Second
)

// A table is one database, with one connection for commits and a few for reads.
// A goroutine owns a connection from taking it out of its channel until putting
// it back; channels serve those who wait in order.
type table struct {
	path    string
	turns   *turns
	writer  chan *conn
	readers chan *conn // nil stands for one that is not open yet
	closed  chan struct{}
	close   func() error
}

func openTable(ctx context.Context, d database, locks string) (*table, error) {
	t := &table{
		path:    d.path,
		writer:  make(chan *conn, 1),
		readers: make(chan *conn, readersMax),
		closed:  make(chan struct{}),
	}
	t.close = sync.OnceValue(t.shutDown)
	var err error
	if t.turns, err = openTurns(filepath.Join(locks, d.name)); err != nil {
		return nil, err
	}
	if err := t.turns.take(ctx, nil); err != nil {
		return nil, errors.Join(err, t.turns.close())
	}
	writer, err := d.connectWriter()
	t.turns.release()
	if err != nil {
		return nil, errors.Join(err, t.turns.close())
	}
	t.writer <- writer
	for range readersMax {
		t.readers <- nil
	}
	return t, nil
}

func (t *table) Limits() store.Limits { return rules.Limits() }

func (t *table) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if err := rules.CheckKeys(keys); err != nil {
		return nil, err
	}
	return t.read(ctx, func(c *conn) ([]store.Record, error) { return c.get(ctx, keys) })
}

func (t *table) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := rules.CheckRange(r); err != nil {
		return nil, err
	}
	return t.read(ctx, func(c *conn) ([]store.Record, error) { return c.scan(ctx, r) })
}

func (t *table) read(ctx context.Context, query func(*conn) ([]store.Record, error)) ([]store.Record, error) {
	c, err := t.borrow(ctx, t.readers)
	if err != nil {
		return nil, t.wrap(err)
	}
	defer func() { t.readers <- c }()
	if c == nil {
		if c, err = connect(t.path, sharedOptions+"&_pragma=query_only(1)"); err != nil {
			return nil, t.wrap(err)
		}
	}
	records, err := query(c)
	if err != nil {
		return nil, t.wrap(err)
	}
	return records, nil
}

// Commit heeds ctx while it waits for its turn, and then runs to the end.
func (t *table) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if err := rules.CheckGroup(g); err != nil {
		return nil, err
	}
	c, err := t.borrow(ctx, t.writer)
	if err != nil {
		return nil, t.wrap(err)
	}
	defer func() { t.writer <- c }()
	if err := t.turns.take(ctx, t.closed); err != nil {
		return nil, t.wrap(err)
	}
	defer t.turns.release()
	applied, err := c.commit(g)
	if err != nil {
		return nil, t.wrap(err)
	}
	return applied, nil
}

func (t *table) borrow(ctx context.Context, from chan *conn) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c := <-from:
		return c, nil
	case <-t.closed:
		return nil, store.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *table) wrap(err error) error {
	if err == nil || errors.Is(err, store.ErrGuard) {
		return err
	}
	return fmt.Errorf("sqlite: %q: %w", t.path, err)
}

// shutDown closes the writer during a turn. SQLite folds the log into the file
// when the last connection closes, but of two that close at once, each can
// leave that to the other.
func (t *table) shutDown() error {
	close(t.closed)
	var errs []error
	for range readersMax {
		if c := <-t.readers; c != nil {
			errs = append(errs, c.close())
		}
	}
	writer := <-t.writer

	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	// A process that keeps the turn that long is still open, and so not last.
	hasTurn := t.turns.take(ctx, nil) == nil
	// This covers a connection that some other program leaves open.
	errs = append(errs, writer.script("PRAGMA wal_checkpoint(PASSIVE)"), writer.close())
	if hasTurn {
		t.turns.release()
	}
	return t.wrap(errors.Join(append(errs, t.turns.close())...))
}
