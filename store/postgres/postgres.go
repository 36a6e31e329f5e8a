// Package postgres is a store in a PostgreSQL database, version 15 or later,
// which silos on any number of machines may share.
package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

// Store is a [store.Store] in two tables, each with a pool of its own, so that
// heartbeats never wait for a connection behind state.
type Store struct{ data, control *table }

// An Option changes how a store is opened.
type Option func(*settings)

type settings struct{ mustExist bool }

// MustExist opens a store without creating or changing anything. If there is
// none, the error matches [io/fs.ErrNotExist].
func MustExist() Option { return func(s *settings) { s.mustExist = true } }

// Open opens the store in the database that url names, and creates its tables
// if the search path has none. The database must exist. url is a URL or a list
// of keywords, as [pgxpool.ParseConfig] reads them; errors never repeat it.
//
// Open refuses a server that could lose an acknowledged write or serve a stale
// read, a store in a newer format, and tables that only share its names.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, opening(rules.Malformed(err))
	}
	data, err := newPool(config)
	if err != nil {
		return nil, opening(err)
	}
	return open(ctx, data, options)
}

// OpenPool is like [Open], but keeps state through a pool that the caller owns,
// and that Close leaves open. For membership it opens up to four connections of
// its own, configured as the pool's are.
func OpenPool(ctx context.Context, shared *pgxpool.Pool, options ...Option) (*Store, error) {
	if shared == nil {
		return nil, opening(errors.New("the pool is nil"))
	}
	return open(ctx, borrowPool(shared), options)
}

func open(ctx context.Context, data *pool, options []Option) (*Store, error) {
	var set settings
	for _, option := range options {
		option(&set)
	}
	control, err := newPool(controlConfig(data.conns.Config()))
	if err != nil {
		data.close()
		return nil, opening(err)
	}
	schema, err := establish(ctx, control, set.mustExist)
	s := &Store{newTable(data, schema, dataTable), newTable(control, schema, controlTable)}
	if err == nil {
		err = s.data.probe(ctx)
	}
	if err != nil {
		return nil, errors.Join(opening(err), s.Close())
	}
	return s, nil
}

func opening(err error) error { return fmt.Errorf("postgres: opening the store: %w", err) }

// Data implements [store.Store].
func (s *Store) Data() store.Table { return s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return s.control }

// Close fails the operations that are running or waiting, and closes the
// store's own connections. Closing again does nothing.
func (s *Store) Close() error {
	s.data.pool.close()
	s.control.pool.close()
	return nil
}
