package testserver

import (
	"net/url"
	"syscall"
	"testing"
)

// Redis is [StartRedis] for the length of a test.
func Redis(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s, err := StartRedis(args...)
	return forTest(tb, s, err)
}

// StartRedis starts a Redis that syncs every write and evicts nothing. args go
// to the server and override that, as in "--appendfsync", "everysec".
func StartRedis(args ...string) (*Server, error) {
	redis, err := find("redis-server", "redis-server", "redis")
	if err != nil {
		return nil, err
	}
	s := &Server{
		url: url.URL{Scheme: "redis"},
		command: func(port string) ([]string, error) {
			return append([]string{
				redis, "--bind", "127.0.0.1", "--port", port, "--save", "",
				"--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction",
			}, args...), nil
		},
		ready: "eady to accept connections", // its first letter's case varies
		quit:  syscall.SIGKILL,
	}
	return s.start(func() error { return nil })
}
