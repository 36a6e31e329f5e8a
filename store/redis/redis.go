// Package redis is a store on one Redis server, of version 7 or later, which
// silos on many machines may share. The server must be set up to keep what it
// has acknowledged; see [Open].
package redis

import (
	"context"
	"errors"
	"fmt"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

// Store is a [store.Store] in one Redis database. Each table has connections
// of its own.
type Store struct {
	data, control *table
	close         func() error
}

// An Option changes how a store is opened.
type Option func(*settings)

type settings struct{ mustExist, allowLoss bool }

// MustExist creates nothing. If the database holds no store, opening fails
// with an error that matches [io/fs.ErrNotExist].
func MustExist() Option { return func(s *settings) { s.mustExist = true } }

// AllowLostWritesAndDuplicateActivations accepts a server that may lose what it
// has acknowledged, or that will not show its settings. When such a server
// crashes or runs short of memory, grains can lose acknowledged writes, and one
// grain can be active on two silos at once.
func AllowLostWritesAndDuplicateActivations() Option {
	return func(s *settings) { s.allowLoss = true }
}

// Open opens the store at a redis://, rediss:// or unix:// URL, and creates it
// if the database has none. No error shows the URL's password.
//
// The server must be a primary outside cluster mode, with "appendonly yes",
// "appendfsync always", "no-appendfsync-on-rewrite no" and "maxmemory-policy
// noeviction". Every new connection checks that again, and every request checks
// that the store is still the one that was opened.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	server, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("redis: %w", rules.Malformed(err))
	}
	return open(ctx, server, options)
}

// OpenClient is [Open] for the server that client talks to. The store takes the
// client's address, database, credentials, dialer, OnConnect and pool size, and
// makes connections of its own. So the client's retries, cache and hooks never
// touch a commit, and [Store.Close] leaves the client open.
func OpenClient(ctx context.Context, client *goredis.Client, options ...Option) (*Store, error) {
	if client == nil {
		return nil, errors.New("redis: the client is nil")
	}
	server := *client.Options()
	server.ReadTimeout, server.WriteTimeout = 0, 0 // they suit the client's own requests
	return open(ctx, &server, options)
}

func open(ctx context.Context, server *goredis.Options, options []Option) (*Store, error) {
	var set settings
	for _, option := range options {
		option(&set)
	}
	s := &Store{data: newTable(server, set, dataKeys), control: newTable(server, set, controlKeys)}
	// Membership is small and bounded, and without it a full server would stop reads too.
	s.control.mayGrowWhenFull = true
	s.close = sync.OnceValue(func() error { return errors.Join(s.data.close(), s.control.close()) })

	mark, err := s.control.establish(ctx, set.mustExist)
	if err != nil {
		return nil, errors.Join(s.control.wrap(err), s.close())
	}
	s.data.mark, s.control.mark = mark, mark
	return s, nil
}

// Data implements [store.Store].
func (s *Store) Data() store.Table { return s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return s.control }

// Close ends the store's connections, which fails the operations that are
// running. Closing again does nothing.
func (s *Store) Close() error { return s.close() }
