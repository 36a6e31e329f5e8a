package redis_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

func TestNoErrorShowsThePassword(t *testing.T) {
	t.Parallel()
	at := testserver.Redis(t, "--requirepass", "p@ss/w#rd").Addr()
	open(t, "\ufeff REDIS://:p%40ss%2Fw%23rd@"+at+"/2\r\n")
	noAuth := testserver.Redis(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "").Addr()
	for url, want := range map[string]string{
		"redis://:SECRET@" + at:                        "WRONGPASS",
		"redis://" + at:                                "NOAUTH",
		"redis://:SECRET@" + noAuth:                    "unknown command",
		"redis://:SECRET%zz@" + at:                     "percent-encode",
		"redis://" + at + "/SECRET@" + at:              "percent-encode",
		"redis://" + at + "?SECRET@" + at:              "percent-encode",
		"redis://" + at + "#SECRET@" + at:              "percent-encode",
		"redis://user:SECRET":                          "malformed",
		"redis://" + at + "?password=SECRET":           "before the host",
		"redis://:SECRET@" + at + "/one":               "database number",
		"redis://:SECRET@" + at + "?tls=1":             "unexpected option: tls",
		"redis://" + at + "/0,password=SECRET":         "before the host",
		"unix://" + t.TempDir() + "/socket;pwd=SECRET": "before the host",
		"SECRET@" + at:                                 "must start with",
	} {
		err := tryOpen(t, url)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("the password shows in %v", err)
		}
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	https := httptest.NewTLSServer(nil) // only for its certificate
	https.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: https.TLS.Certificates})
	must(t, err)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		must(t, listener.Close())
		relays.Wait()
	})
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the store reports what matters
		_ = to.Close()
	}
	relays.Go(func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			if inner, err := net.Dial("tcp", server.Addr()); err == nil {
				relays.Go(func() { pass(inner, outer) })
				relays.Go(func() { pass(outer, inner) })
			}
		}
	})
	url := "rediss://" + listener.Addr().String()
	wantError(t, tryOpen(t, url), "certificate")
	must(t, apply(t, open(t, url+"?skip_verify=true").Data(), put("k", store.Absent, "v")))
}

type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Printf(context.Context, string, ...any) { c.Add(1) }

// The driver's logger is global, so this test runs alone.
func TestOutageIsNotLogged(t *testing.T) {
	var lines lineCounter
	goredis.SetLogger(&lines)
	defer logging.Enable()
	server := testserver.Redis(t)
	s := open(t, server.URL()+"?pool_size=2")
	must(t, server.Kill())
	wantRefusal(t, s, "connection refused")
	must(t, server.Restart())
	wantValue(t, s.Data(), "k", "")
	if n := lines.Load(); n > 0 {
		t.Errorf("the driver logged %d lines", n)
	}
}
