package postgres

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

// configure changes a setting of the whole server, as its administrator would.
func configure(t *testing.T, server *testserver.Server, name, value string) {
	t.Helper()
	c := connect(t, server.URL())
	defer c.Close(t.Context())
	run(t, server.URL(), "ALTER SYSTEM SET "+name+" = '"+value+"'", "SELECT pg_reload_conf()")
	eventually(t, name+" has changed", func() bool { return ask[string](t, c, "SELECT current_setting($1)", name) == value })
}

func TestAcknowledgedWritesSurviveACrash(t *testing.T) {
	t.Parallel()
	// Left to itself, this server keeps a commit in its memory for ten seconds.
	server := testserver.Postgres(t, "-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s")
	s := mustOpen(t, server.URL())
	written := set(t, s.Data(), "k")
	must(t, server.Restart())
	for _, table := range []store.Table{s.Data(), s.Control()} {
		eventually(t, "the store heals", func() bool { _, err := table.Get(t.Context()); return err == nil })
	}
	if versionOf(t, s.Data(), "k") != written {
		t.Fatal("the write was lost")
	}
}

func TestUnsafeServersAreRefusedEvenAfterOpen(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	data := mustOpen(t, server.URL()).Data()
	// A role that this server has in common with the shared one.
	role := uniqueName()
	createRole := "CREATE ROLE " + role + " SUPERUSER LOGIN PASSWORD 'hunter2'"
	run(t, server.URL(), createRole)
	commit := func() error { _, err := store.Apply(patient(t), data, put("k", store.Any)); return err }

	configure(t, server, "fsync", "off")
	_ = refused(t, server.URL(), "fsync = off")
	wantError(t, commit(), "fsync = off")
	configure(t, server, "fsync", "on")
	must(t, commit())

	hasty := mustOpen(t, server.URL()+"&statement_timeout=500&synchronous_commit=local").Data()
	configure(t, server, "synchronous_standby_names", "absent")
	eventually(t, "a commit that no standby has confirmed fails", func() bool {
		// The first few may pass before the server has taken up the setting.
		_, err := store.Apply(patient(t), hasty, put("k", store.Any))
		if err != nil {
			wantError(t, err, "statement")
		}
		return err != nil
	})
	configure(t, server, "synchronous_standby_names", "")

	_, err := server.WriteFile("data/standby.signal", "")
	must(t, errors.Join(err, server.Restart()))
	_ = refused(t, server.URL(), "read-only replica")
	_, _ = data.Get(t.Context()) // uses up the connection from before the restart
	_, getErr := data.Get(t.Context(), "k")
	_, scanErr := data.Scan(t.Context(), store.Range{Limit: 1})
	for _, err := range []error{getErr, scanErr, commit()} {
		wantError(t, err, "read-only replica")
	}

	// Of several hosts, the primary is taken.
	primary := newSchema(t)
	_, replicaPort, _ := net.SplitHostPort(server.Addr())
	_, primaryPort, _ := net.SplitHostPort(shared.Addr())
	run(t, primary, createRole)
	both := primary + "&user=" + role + "&password=hunter2&host=127.0.0.1,127.0.0.1&port=" + replicaPort + "," + primaryPort
	set(t, mustOpen(t, both).Data(), "k")

	run(t, server.URL(), "SELECT pg_promote()")
	must(t, commit())
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	root, err := server.WriteFile("data/server.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	must(t, err)
	_, err = server.WriteFile("data/server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	must(t, err)

	url := server.URL() + "&sslmode=verify-full"
	_ = refused(t, url+"&sslrootcert="+root, "TLS")
	configure(t, server, "ssl", "on")
	_ = refused(t, url, "certificate")
	s := mustOpen(t, url+"&sslrootcert="+root)
	set(t, s.Data(), "k")
	set(t, s.Control(), "heartbeat")
	const secured = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'granary'"
	if !ask[bool](t, connect(t, server.URL()), secured) {
		t.Fatal("a connection is not encrypted")
	}
}
