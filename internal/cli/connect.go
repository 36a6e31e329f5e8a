package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/transfer"
	"github.com/granary/granary/store/redis"
	"github.com/granary/granary/store/storeurl"
)

const (
	storeVariable   = "GRANARY_STORE"
	clusterVariable = "GRANARY_CLUSTER"
	lostWritesFlag  = "redis-allow-lost-writes"
)

// A session is a client of the cluster, with its store and its admin API.
type session struct {
	api    *ops.API
	client *granary.Client
	store  storeurl.Store
}

// withAPI makes a command's RunE of a function that must end within --timeout.
func (a *app) withAPI(run func(ctx context.Context, api *ops.API, args []string) error) func(*cobra.Command, []string) error {
	return a.withSession(func(ctx context.Context, s *session, args []string) error {
		ctx, cancel := a.bounded(ctx)
		defer cancel()
		return run(ctx, s.api, args)
	})
}

// withSession makes a command's RunE of a function that runs for long, or asks the
// user. Only an interrupt ends its context, so it passes each request [app.bounded].
func (a *app) withSession(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		err = run(cmd.Context(), s, args)
		return cmp.Or(err, errors.Join(s.client.Close(), s.store.Close()))
	}
}

// bounded applies --timeout.
func (a *app) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, a.timeout)
}

func (a *app) connect(ctx context.Context) (_ *session, err error) {
	config := granary.Config{Logger: slog.New(slog.DiscardHandler)} // errors say all that matters
	if config.Certificates, err = a.certificates(); err != nil {
		return nil, err
	}
	s := new(session)
	if s.store, config.Cluster, err = a.openCluster(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	config.Store = s.store
	if s.client, err = granary.Connect(ctx, config); err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	if s.api, err = ops.New(s.client); err != nil {
		return nil, errors.Join(err, s.client.Close(), s.store.Close())
	}
	return s, nil
}

// givenCluster returns the cluster's name, or "" if the user gave none.
func (a *app) givenCluster() (string, error) {
	name := strings.TrimSpace(cmp.Or(a.cluster, os.Getenv(clusterVariable)))
	if err := ident.CheckName(name); name != "" && err != nil {
		return "", usagef("--cluster: %w", err)
	}
	return name, nil
}

// openCluster is [app.openAnyCluster], and refuses one that is partly imported.
func (a *app) openCluster(ctx context.Context) (storeurl.Store, string, error) {
	s, name, err := a.openAnyCluster(ctx)
	if err != nil {
		return nil, "", err
	}
	if err := (transfer.Cluster{Store: s, Name: name, Timeout: a.timeout}).CheckWhole(ctx); err != nil {
		return nil, "", errors.Join(err, s.Close())
	}
	return s, name, nil
}

// openAnyCluster opens a store that exists, and checks that it has the cluster.
func (a *app) openAnyCluster(ctx context.Context) (_ storeurl.Store, cluster string, err error) {
	if cluster, err = a.givenCluster(); err != nil {
		return nil, "", err
	}
	s, err := a.openStore(ctx, storeurl.MustExist())
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	cluster = cmp.Or(cluster, "default")
	if err := ops.CheckCluster(ctx, s, cluster); err != nil {
		return nil, "", errors.Join(err, s.Close())
	}
	return s, cluster, nil
}

func (a *app) openStore(ctx context.Context, options ...storeurl.Option) (storeurl.Store, error) {
	url := cmp.Or(a.store, os.Getenv(storeVariable))
	if strings.TrimSpace(url) == "" {
		return nil, usagef("name the store with --store or %s: sqlite:FILE, postgres://… or redis://…", storeVariable)
	}
	if a.allowLostWrites {
		options = append(options, storeurl.ForRedis(redis.AllowLostWritesAndDuplicateActivations()))
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	s, err := storeurl.Open(ctx, url, options...)
	if err != nil && strings.Contains(err.Error(), "AllowLostWritesAndDuplicateActivations") {
		return nil, failf(exitRefused, "%w (here, that option is --%s)", err, lostWritesFlag)
	}
	return s, err
}

// certificates returns [granary.Config.Certificates]. It reads the files once now,
// to report a mistake, and again for each connection, since they may be renewed.
func (a *app) certificates() (func() (*tls.Certificate, *x509.CertPool, error), error) {
	if a.certFile+a.keyFile+a.caFile == "" {
		return nil, nil
	}
	read := func() (*tls.Certificate, *x509.CertPool, error) {
		certificate, err := tls.LoadX509KeyPair(a.certFile, a.keyFile)
		if err != nil {
			return nil, nil, usagef("--tls-cert and --tls-key: %w", err)
		}
		text, err := os.ReadFile(a.caFile)
		roots := x509.NewCertPool()
		if err == nil && !roots.AppendCertsFromPEM(text) {
			err = fmt.Errorf("%q holds no certificate in PEM form", a.caFile)
		}
		if err != nil {
			return nil, nil, usagef("--tls-ca: %w", err)
		}
		return &certificate, roots, nil
	}
	_, _, err := read()
	return read, err
}

// grainOf returns the grain that the arguments TYPE and KEY name.
func (a *app) grainOf(ctx context.Context, api *ops.API, grainType, key string) (granary.GrainID, error) {
	exact, err := ops.ParseKey(key)
	if err != nil {
		return granary.GrainID{}, err
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	grainType, err = api.MatchType(ctx, grainType)
	return granary.GrainID{Type: grainType, Key: string(exact)}, err
}
