package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// dataConns replaces the driver's one for each core, with which a few large
	// machines would use up a server's default of 100.
	dataConns    = 8
	controlConns = 4

	// An attempt to connect, or to ping, takes up a place in its pool.
	connectTimeout = 5 * time.Second
	pingTimeout    = time.Second
)

var (
	urlScheme = regexp.MustCompile(`^([^\s=]*)://`)
	// strayAt matches the rest of a URL whose password has a bare @ or /. The
	// driver would take part of it for a host or a database, and print that.
	strayAt = regexp.MustCompile(`^[^/]*@[^/?]*@|^[^?]*/[^?]*@|^[^?]*/[^=]*@`)
	// settingName is all that a keyword may be. Anything else is a slip, which
	// the server would quote.
	settingName = regexp.MustCompile(`^[\w.]+$`)
	// swallowed matches a value that ran on into the password, as in "user= password=x".
	swallowed = regexp.MustCompile(`(?i)(password|pwd)\s*=`)
	// blamed finds the setting that one of the driver's complaints is about.
	blamed = regexp.MustCompile(`\b(ssl(mode|rootcert|cert|key|password|negotiation)|port|service|connect_timeout|` +
		`target_session_attrs|channel_binding|require_auth|default_query_exec_mode|pool_(max|min)_conns)\b`)
)

// parse reads a connection string. No error of its holds any part of the string:
// in one that is malformed, nobody can tell which part is the password.
func parse(url string) (*pgxpool.Config, error) {
	url = strings.TrimSpace(strings.TrimPrefix(url, "\ufeff"))
	if url == "" {
		return nil, errors.New(`the connection string is empty; to take everything from PGHOST and the like, pass "postgres://"`)
	}
	if match := urlScheme.FindStringSubmatch(url); match != nil {
		scheme, rest := strings.ToLower(match[1]), url[len(match[0]):]
		if scheme != "postgres" && scheme != "postgresql" {
			return nil, errors.New("the URL must start with postgres:// or postgresql://")
		}
		if strayAt.MatchString(rest) {
			return nil, errors.New("the URL has an @ out of place; in a name or password, write @ as %40 and / as %2F")
		}
		url = scheme + "://" + rest
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, malformed(err)
	}
	conn := config.ConnConfig
	if wouldLeak(&conn.Config) {
		return nil, errMalformed
	}

	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = max(dataConns, config.MinConns)
	}
	if _, named := conn.RuntimeParams["application_name"]; !named {
		conn.RuntimeParams["application_name"] = "granary"
	}
	elsewhere := func(f *pgconn.FallbackConfig) bool { return f.Host != conn.Host || f.Port != conn.Port }
	if conn.ValidateConnect == nil && slices.ContainsFunc(conn.Fallbacks, elsewhere) {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	return config, nil
}

var errMalformed = errors.New("the connection string is malformed; write postgres://user:password@host:5432/database " +
	"with special characters percent-encoded, or host=H user=U password='P' dbname=D")

// wouldLeak reports whether a slip may have put the password among the things
// that the driver and the server quote in their errors.
func wouldLeak(c *pgconn.Config) bool {
	quoted := []string{c.Host, c.User, c.Database}
	for _, f := range c.Fallbacks {
		quoted = append(quoted, f.Host)
	}
	for name, value := range c.RuntimeParams {
		if !settingName.MatchString(name) {
			return true
		}
		quoted = append(quoted, value)
	}
	return slices.ContainsFunc(quoted, swallowed.MatchString)
}

func malformed(err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok && !swallowed.MatchString(file.Path) {
		// Not wrapped: fs.ErrNotExist speaks of the store.
		return errors.New("a file that the connection string names cannot be read: " + file.Error())
	}
	if complaint, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		complaint.ConnString = ""
		if setting := blamed.FindString(complaint.Error()); setting != "" {
			return fmt.Errorf("%s is not valid: %w", setting, errMalformed)
		}
	}
	return errMalformed
}

// controlConfig turns a copy of Data's configuration into Control's.
func controlConfig(config *pgxpool.Config) *pgxpool.Config {
	config.MaxConns, config.MinConns, config.MinIdleConns = controlConns, 0, 0
	return config
}

// boundWaits keeps dead connections from filling a pool of the store's own.
func boundWaits(config *pgxpool.Config) {
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
}
