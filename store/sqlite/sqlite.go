// Package sqlite is a store in local files, with nothing to install. Processes
// on one machine may share it; a network file system will not do.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/granary/granary/store"
)

// Store is a [store.Store] in two SQLite databases, one for each table, so that
// heartbeats never wait for the write lock of state.
type Store struct{ data, control *table }

// An Option changes how a store is opened.
type Option func(*settings)

type settings struct{ mustExist bool }

// MustExist creates no store. If there is no file, or an empty one, Open fails
// with an error that matches [fs.ErrNotExist].
func MustExist() Option { return func(s *settings) { s.mustExist = true } }

// Open opens the store at path, and creates it if there is no file, or an empty
// one. The directory must exist. Any other file is refused and left untouched.
// So are SQLite's special names, ":memory:" and "file:" URIs.
//
// State is kept in path itself. Beside it go files whose names start with its
// name and a hyphen; once every process has closed the store, path alone holds
// all state. Files are created private to their owner.
//
// ctx bounds the wait for other processes that are writing.
func Open(ctx context.Context, path string, options ...Option) (*Store, error) {
	var set settings
	for _, option := range options {
		option(&set)
	}
	s, err := open(ctx, path, set)
	if err != nil {
		return nil, fmt.Errorf("sqlite: opening %q: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string, set settings) (*Store, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	data := database{path: path, name: "data", applicationID: dataApplicationID}
	control := database{path: path + "-control", name: "control", applicationID: controlApplicationID}

	// Nothing is created until both files are known to be ours, or missing.
	if err := data.inspect(); err != nil {
		return nil, err
	}
	if set.mustExist {
		if info, err := os.Stat(path); err != nil || info.Size() == 0 {
			return nil, fmt.Errorf("there is no Granary store: %w", fs.ErrNotExist)
		}
	}
	if err := control.inspect(); err != nil {
		return nil, fmt.Errorf("its control file %q: %w", control.path, err)
	}
	locks := path + "-locks"
	if err := os.MkdirAll(locks, 0o700); err != nil {
		return nil, err
	}

	s := new(Store)
	if s.data, err = openTable(ctx, data, locks); err != nil {
		return nil, err
	}
	if s.control, err = openTable(ctx, control, locks); err != nil {
		return nil, errors.Join(fmt.Errorf("its control file %q: %w", control.path, err), s.data.close())
	}
	return s, nil
}

// Data implements [store.Store].
func (s *Store) Data() store.Table { return s.data }

// Control implements [store.Store].
func (s *Store) Control() store.Table { return s.control }

// Close waits for operations that are running, fails those that are waiting,
// and releases the files. Closing again does nothing.
func (s *Store) Close() error { return errors.Join(s.data.close(), s.control.close()) }
