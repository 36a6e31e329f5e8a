package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store/storeurl"
)

// A backend is a store with a server. Rows without one run on SQLite.
type backend struct {
	name     string
	start    func() (*testserver.Server, error)
	baseline func(url string, writers int) (plainStore, error)
	// many is the target of durable-many, in baselines.
	many float64
}

var (
	onPostgres = &backend{
		name: "postgres", baseline: openPlainPostgres, many: 4,
		// The baseline has a connection for each writer.
		start: func() (*testserver.Server, error) { return testserver.StartPostgres("-c", "max_connections=300") },
	}
	onRedis = &backend{
		name: "redis", baseline: openPlainRedis, many: 2,
		start: func() (*testserver.Server, error) { return testserver.StartRedis() },
	}
)

// urlFile, in a job's directory, tells its process where the server is.
const urlFile = "url"

// serve starts a private server for the job whose directory is dir.
func (b *backend) serve(dir string) (*testserver.Server, error) {
	server, err := b.start()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, urlFile), []byte(server.URL()), 0o600); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

func (s setup) openStore() (storeurl.Store, error) {
	url, err := s.storeURL()
	if err != nil {
		return nil, err
	}
	return storeurl.Open(context.Background(), url)
}

func (s setup) storeURL() (string, error) {
	if s.backend == nil {
		return "sqlite:" + filepath.Join(s.dir, "granary.db"), nil
	}
	url, err := os.ReadFile(filepath.Join(s.dir, urlFile))
	return string(url), err
}
