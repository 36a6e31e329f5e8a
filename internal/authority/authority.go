// Package authority gives the members of a cluster mutual TLS with no set-up.
// The keys that sign certificates live in the store, so access to the store is
// access to the cluster.
package authority

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

const (
	day = 24 * time.Hour

	// maxSkew is how far two members' clocks may differ.
	maxSkew = 12 * time.Hour
	// refreshEvery is the age at which a silo's certificate, and its copy of the
	// roots, are replaced.
	refreshEvery = time.Hour
	certLifetime = day

	// A root gets a successor at rootRenewal, which takes over at rootSettling.
	rootSettling = 2 * day
	rootRenewal  = 30 * day
	rootLifetime = 90 * day

	// While the store is down, one handshake in each retryEvery waits for it.
	storeTimeout = 2 * time.Second
	retryEvery   = time.Minute
)

// An Authority issues this silo's certificates and verifies its peers'.
//
// Certificates matter only in a handshake, so that is when they are renewed:
// there is no timer to miss in a pause, and no difference between a silo that
// idled for a year and one that just started. Two silos always accept each
// other because:
//
//   - each shakes hands with roots that it read within refreshEvery, and that
//     read, adding a root if need be, found one with most of its life ahead;
//   - a root signs only after rootSettling, which exceeds refreshEvery and
//     maxSkew, so both have read it; or else it is the oldest that is valid,
//     and so no newer than the one that the peer found.
//
// Without the store, a silo goes on issuing from the roots that it has.
type Authority struct {
	control store.Table
	cluster string
	log     *slog.Logger
	now     func() time.Time
	// client is set if it only reads, and fresh is how long what it reads serves.
	client bool
	fresh  time.Duration

	open  context.Context
	close context.CancelFunc

	// turn guards what follows. It is a channel since it is held across the store.
	turn  chan struct{}
	roots []root
	pool  *x509.CertPool
	cert  *tls.Certificate
	// All are fresh between these two times of the wall clock.
	from, until time.Time
}

// Open reads the cluster's authority from the store, creating it if this silo is
// the first, and issues a certificate. A nil log discards.
func Open(ctx context.Context, control store.Table, cluster string, log *slog.Logger) (*Authority, error) {
	return open(ctx, control, cluster, log, time.Now)
}

func open(ctx context.Context, control store.Table, cluster string, log *slog.Logger, now func() time.Time) (*Authority, error) {
	a := newAuthority(control, cluster, log, now)
	err := a.readRoots(ctx)
	if err == nil {
		err = a.issue(a.fresh)
	}
	if err != nil {
		return nil, a.failedToOpen(err)
	}
	return a, nil
}

func newAuthority(control store.Table, cluster string, log *slog.Logger, now func() time.Time) *Authority {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	a := &Authority{control: control, cluster: cluster, log: log, now: now, fresh: refreshEvery, turn: make(chan struct{}, 1)}
	a.open, a.close = context.WithCancel(context.Background())
	return a
}

func (a *Authority) failedToOpen(err error) error {
	return fmt.Errorf("the certificate authority of cluster %s: %w", ident.Printable(a.cluster), err)
}

// TLS returns a configuration, for both ends of a connection, that admits the
// members of this cluster only. A refused handshake's error names the cause.
func (a *Authority) TLS() *tls.Config { return Own(a.credentials) }

// Close ends the authority's use of the store.
func (a *Authority) Close() {
	a.close()
	a.turn <- struct{}{} // Waits for a refresh in progress.
	<-a.turn
}

func (a *Authority) credentials() (*tls.Certificate, *x509.CertPool, error) {
	a.turn <- struct{}{}
	defer func() { <-a.turn }()
	if now := a.now(); now.Before(a.from) || !now.Before(a.until) {
		if err := a.refresh(); err != nil {
			return nil, nil, err
		}
	}
	return a.cert, a.pool, nil
}

func (a *Authority) refresh() error {
	if a.open.Err() != nil {
		return a.issue(a.fresh)
	}
	ctx, cancel := context.WithTimeout(a.open, storeTimeout)
	defer cancel()
	outage := a.readRoots(ctx)
	if outage == nil {
		return a.issue(a.fresh)
	}
	if len(a.roots) == 0 {
		return outage
	}
	if err := a.issue(retryEvery); err != nil {
		return fmt.Errorf("%w, and reading newer ones failed: %w", err, outage)
	}
	a.log.Warn("cannot read the certificate authority; using the last copy", "cause", outage)
	return nil
}

// issue replaces the certificate, and counts it fresh for the given time.
func (a *Authority) issue(fresh time.Duration) error {
	now := a.now().Round(0) // The monotonic clock stops in a suspend; certificates age.
	signer, ok := chooseSigner(a.roots, now)
	if !ok {
		return fmt.Errorf("no known root certificate is valid at %v", now.UTC().Format(time.RFC3339))
	}
	cert, err := signer.issue(a.cluster, now)
	if err != nil {
		return err
	}
	a.pool = x509.NewCertPool()
	for _, r := range a.roots {
		a.pool.AddCert(r.cert)
	}
	a.cert, a.from, a.until = cert, now, now.Add(fresh)
	return nil
}
