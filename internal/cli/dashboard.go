package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary/admin"
)

// tokenVariable holds a fixed token. As a flag it would show in the list of processes.
const tokenVariable = "GRANARY_DASHBOARD_TOKEN"

// dashboardCommands holds the command that serves the dashboard.
func (a *app) dashboardCommands() []*cobra.Command {
	var (
		config            admin.Config
		certFile, keyFile string
	)
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the dashboard until interrupted",
		Long: `Serve the dashboard until interrupted, and print the address to open.

The address holds a new random token. If $` + tokenVariable + ` is set, that is
the token: it is not printed, and the page asks for it.`,
		Args: takes(0, 0),
		RunE: a.withSession(func(ctx context.Context, s *session, _ []string) error {
			if certFile+keyFile != "" {
				certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
				if err != nil {
					return usagef("--https-cert and --https-key: %w", err)
				}
				config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
			}
			config.Token = strings.TrimSpace(os.Getenv(tokenVariable))
			return a.serveDashboard(ctx, s, config)
		}),
	}
	f := cmd.Flags()
	f.StringVar(&config.Listen, "listen", "", "the `host:port` to serve on (default a free port on 127.0.0.1)")
	f.StringSliceVar(&config.Hosts, "host", nil, "a `name` by which browsers reach it, besides IP addresses and localhost")
	f.BoolVar(&config.ReadOnly, "read-only", false, "refuse to deactivate, migrate and drain")
	f.StringVar(&certFile, "https-cert", "", "serve HTTPS with this certificate, a PEM `file`")
	f.StringVar(&keyFile, "https-key", "", "that certificate's private key, a PEM `file`")
	f.BoolVar(&config.AllowPlainHTTP, "allow-plain-http", false, "serve beyond loopback without TLS, as behind a proxy that adds it")
	cmd.MarkFlagsRequiredTogether("https-cert", "https-key")
	return []*cobra.Command{cmd}
}

// dashboardTerms puts the settings that an error names in this command's terms.
var dashboardTerms = strings.NewReplacer(
	"Config.Listen", "--listen", "Config.Hosts", "--host", "Config.Token", "$"+tokenVariable,
	"set TLS or AllowPlainHTTP", "give --https-cert and --https-key, or --allow-plain-http",
)

func (a *app) serveDashboard(ctx context.Context, s *session, config admin.Config) error {
	server, err := admin.Serve(s.client, config)
	switch {
	case errors.Is(err, admin.ErrPlainHTTP):
		return failf(exitRefused, "%s", dashboardTerms.Replace(err.Error()))
	case err != nil && strings.HasPrefix(err.Error(), "invalid Config."):
		return usagef("%s", dashboardTerms.Replace(err.Error()))
	case err != nil:
		return err
	}
	url := server.URL()
	if config.Token != "" {
		url = server.String()
	}
	if err = a.print(map[string]string{"url": url}, func(t *table) { t.row(url) }); err == nil {
		a.notef("Open that address. Ctrl-C stops the dashboard.")
		<-ctx.Done()
	}
	return errors.Join(err, server.Close())
}
