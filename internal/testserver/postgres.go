package testserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is [StartPostgres] for the length of a test.
func Postgres(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s, err := StartPostgres(args...)
	return forTest(tb, s, err)
}

// StartPostgres starts PostgreSQL with its default durability. Its URL names a
// superuser, a random password and an empty database. args go to the server,
// as in "-c", "fsync=off".
func StartPostgres(args ...string) (*Server, error) {
	initdb, err := find("initdb", "postgresql", "postgresql")
	if err != nil {
		return nil, err
	}
	postgres, err := find("postgres", "postgresql", "postgresql")
	if err != nil {
		return nil, err
	}
	const user = "granary"
	password := rand.Text()
	s := &Server{
		url: url.URL{Scheme: "postgres", User: url.UserPassword(user, password), Path: "/postgres", RawQuery: "sslmode=disable"},
		command: func(port string) ([]string, error) {
			return append([]string{
				postgres, "-D", "data", "-h", "127.0.0.1", "-p", port,
				"-c", "unix_socket_directories=",
				"-c", "dynamic_shared_memory_type=mmap", // in the folder, so that a kill leaks none
			}, args...), nil
		},
		ready: "database system is ready to accept",
		quit:  syscall.SIGQUIT,
	}
	return s.start(func() error {
		file, err := s.WriteFile("password", password)
		if err != nil {
			return err
		}
		cmd := s.prepare(initdb, "-D", "data", "-U", user, "--pwfile", file, "--auth=scram-sha-256",
			"--encoding=UTF8", "--locale=C", "--no-sync")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w:\n%s", initdb, err, output)
		}
		return nil
	})
}

// NewDatabase creates an empty database in a PostgreSQL server, and returns its
// URL. That is much quicker than starting another server.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	conn, err := pgconn.Connect(ctx, s.URL())
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	name := "test_" + strings.ToLower(rand.Text())
	if err := conn.Exec(ctx, "CREATE DATABASE "+name).Close(); err != nil {
		return "", err
	}
	u := s.url
	u.Path = "/" + name
	return u.String(), nil
}

// PgBouncer starts a pooler in transaction mode before every database of a
// PostgreSQL server, for the length of a test. Each setting is a line of its
// configuration, as in "default_pool_size = 2".
func PgBouncer(tb testing.TB, postgres *Server, settings ...string) *Server {
	tb.Helper()
	pgbouncer, err := find("pgbouncer", "pgbouncer", "pgbouncer")
	Need(tb, err)
	s := &Server{url: postgres.url, ready: "process up", quit: syscall.SIGKILL}
	s.command = func(port string) ([]string, error) {
		file, err := s.WriteFile("pgbouncer.ini", strings.Join(append([]string{
			"[databases]", "* = host=127.0.0.1 port=" + postgres.url.Port(),
			"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port, "unix_socket_dir =",
			"auth_type = scram-sha-256", "auth_file = users", "pool_mode = transaction",
		}, settings...), "\n")+"\n")
		return []string{pgbouncer, file}, err
	}
	started, err := s.start(func() error {
		password, _ := s.url.User.Password()
		_, err := s.WriteFile("users", fmt.Sprintf("%q %q\n", s.url.User.Username(), password))
		return err
	})
	return forTest(tb, started, err)
}
