package authority

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// handshake returns what went wrong at either end.
func handshake(client, server *tls.Config) error {
	host := sim.NewNetwork(1).Host("host")
	listener := must(host.Listen(":0"))
	near, far := must(host.Dial(context.Background(), listener.Addr().String())), must(listener.Accept())
	served := make(chan error)
	go func() {
		err := tls.Server(far, server).Handshake()
		far.Close()
		served <- err
	}()
	_, err := io.ReadAll(tls.Client(near, client))
	near.Close()
	return errors.Join(err, <-served)
}

func wantConnected(t *testing.T, a, b *tls.Config) {
	t.Helper()
	if err := errors.Join(handshake(a, b), handshake(b, a)); err != nil {
		t.Fatalf("at %v: %v", time.Now(), err)
	}
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("error = %v, want %q", err, cause)
	}
}

func member(t *testing.T, control store.Table) *Authority {
	return must(Open(t.Context(), control, "test", nil))
}

// slowTable delays the results of reads, or while down never gives them.
type slowTable struct {
	store.Table
	down  atomic.Bool
	reads atomic.Int64
}

func (s *slowTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	s.reads.Add(1)
	if s.down.Load() {
		<-ctx.Done()
	}
	defer time.Sleep(time.Millisecond)
	return s.Table.Get(ctx, keys...)
}

func TestFirstSilosRace(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		control := &slowTable{Table: memory.New().Control()}
		var silos [5]*Authority
		var wg sync.WaitGroup
		for i := range silos {
			wg.Go(func() { silos[i] = member(t, control) })
		}
		wg.Wait()
		for _, other := range silos[1:] {
			wantConnected(t, silos[0].TLS(), other.TLS())
		}
	})
}

func TestStrangersAreRefusedInBothRoles(t *testing.T) {
	control := memory.New().Control()
	ours := member(t, control).TLS()
	theirs := must(Open(t.Context(), control, "other", nil)).TLS()
	theirs.VerifyConnection = nil
	wantError(t, handshake(theirs, ours), "not valid in this cluster")
	wantError(t, handshake(ours, theirs), "not valid in this cluster")
	wantError(t, handshake(&tls.Config{InsecureSkipVerify: true}, ours), "didn't provide a certificate")

	old := ours.Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	wantError(t, handshake(old, ours), "unsupported versions")
}

func TestExpiredCertificateIsRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := member(t, memory.New().Control())
		cert, roots := a.cert, a.pool
		stale := Own(func() (*tls.Certificate, *x509.CertPool, error) { return cert, roots, nil })
		wantConnected(t, stale, a.TLS())
		time.Sleep(certLifetime + time.Second)
		wantError(t, handshake(stale, a.TLS()), "expired")
	})
}

// Whatever time passes, running silos and new ones accept each other.
func TestRenewal(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		control := memory.New().Control()
		silos := []*Authority{member(t, control), member(t, control), member(t, control)}
		first := silos[0].roots[0]
		random := rand.New(rand.NewPCG(1, 2))
		gaps := []time.Duration{refreshEvery, rootSettling, rootRenewal, rootLifetime, 3 * rootLifetime}
		for range 80 {
			time.Sleep(time.Duration(random.Int64N(int64(gaps[random.IntN(len(gaps))]))))
			wantConnected(t, silos[random.IntN(len(silos))].TLS(), member(t, control).TLS())
		}
		if roots := member(t, control).roots; len(roots) != maxRoots || roots[0].key.Equal(first.key) {
			t.Fatalf("%d roots are stored; want the newest %d", len(roots), maxRoots)
		}
	})
}

// A silo that read the roots just before each turning point meets one that
// starts just after it.
func TestNewRootWaitsUntilAllKnowIt(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		control := memory.New().Control()
		member(t, control)
		for _, gap := range []time.Duration{rootRenewal, rootSettling} {
			time.Sleep(gap - time.Minute)
			before := member(t, control)
			time.Sleep(2 * time.Minute)
			wantConnected(t, before.TLS(), member(t, control).TLS())
		}
		if a := member(t, control); must(x509.ParseCertificate(a.cert.Certificate[0])).CheckSignatureFrom(a.roots[1].cert) != nil {
			t.Fatal("the settled root does not sign")
		}
	})
}

func TestClockSkew(t *testing.T) {
	for _, skew := range []time.Duration{maxSkew - time.Minute, time.Minute - maxSkew, 400 * day} {
		bubble.Test(t, func(t *testing.T) {
			control := memory.New().Control()
			skewed := func() *Authority {
				return must(open(t.Context(), control, "test", nil, func() time.Time { return time.Now().Add(skew) }))
			}
			if skew < maxSkew {
				wantConnected(t, skewed().TLS(), member(t, control).TLS())
				return
			}
			// A clock that is far out shuts out its own silo, and no other.
			running := member(t, control)
			wantError(t, handshake(skewed().TLS(), running.TLS()), "not yet valid")
			wantConnected(t, running.TLS(), member(t, control).TLS())
		})
	}
}

func TestStoreOutage(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		control := &slowTable{Table: memory.New().Control()}
		a, b := member(t, control), member(t, control)
		control.down.Store(true)
		control.reads.Store(0)
		time.Sleep(rootLifetime / 2)
		wantConnected(t, a.TLS(), b.TLS())
		if n := control.reads.Load(); n != 2 {
			t.Fatalf("two silos waited for the store %d times", n)
		}

		time.Sleep(rootLifetime)
		wantError(t, handshake(a.TLS(), b.TLS()), "no known root certificate is valid")
		control.down.Store(false)
		wantConnected(t, a.TLS(), b.TLS())

		a.Close()
		control.reads.Store(0)
		time.Sleep(day)
		wantConnected(t, a.TLS(), a.TLS())
		if control.reads.Load() > 0 {
			t.Fatal("the store was read after Close")
		}
	})
}

func TestUnreadableRecordIsNamedAndKept(t *testing.T) {
	one, other := must(newRoot("test", time.Now())), must(newRoot("test", time.Now()))
	for cause, value := range map[string]string{
		"format 2":          `{"format":2,"roots":"elsewhere"}`,
		"invalid character": "garbage",
		"malformed":         `{"format":1,"roots":[{}]}`,
		"does not match":    string(encodeRoots([]root{{one.cert, other.key}})),
	} {
		control, key := memory.New().Control(), keyspace.Authority.Prefix("test")
		must(store.Apply(t.Context(), control, store.Op{Kind: store.Put, Key: key, Value: []byte(value), Version: 7}))
		_, err := Open(t.Context(), control, "test", nil)
		wantError(t, err, cause)
		if must(control.Get(t.Context(), key))[0].Version != 7 {
			t.Fatalf("the record with %q was replaced", cause)
		}
	}
}

func TestOwnCertificatesRotate(t *testing.T) {
	a, b := member(t, memory.New().Control()), member(t, memory.New().Control())
	cert, roots := a.cert, a.pool
	own := Own(func() (*tls.Certificate, *x509.CertPool, error) { return cert, roots, nil })
	wantConnected(t, own, a.TLS())

	cert, roots = b.cert, b.pool
	wantConnected(t, own, b.TLS())
	wantError(t, handshake(own, a.TLS()), "not valid in this cluster")

	roots = nil
	wantError(t, handshake(b.TLS(), own), "no root certificates")
}

func TestCertificateMustAllowBothRoles(t *testing.T) {
	a := member(t, memory.New().Control())
	signer := a.roots[0]
	for _, role := range bothRoles {
		template := must(x509.ParseCertificate(a.cert.Certificate[0]))
		template.ExtKeyUsage = []x509.ExtKeyUsage{role}
		der := must(x509.CreateCertificate(nil, template, signer.cert, template.PublicKey, signer.key))
		wantError(t, verify([]*x509.Certificate{must(x509.ParseCertificate(der))}, a.pool), "incompatible key usage")
	}
}

func BenchmarkOpen(b *testing.B) {
	for b.Loop() {
		must(Open(b.Context(), memory.New().Control(), "test", nil))
	}
}
