package redis

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	dialTimeout = 5 * time.Second
	// requestTimeout ends a request to a silent server, if no deadline has.
	requestTimeout = 30 * time.Second
	// connectionLife bounds how long a CONFIG SET goes unnoticed.
	connectionLife = time.Minute
)

// passwordSetting matches a password as other clients take it, as in "host,password=x".
var passwordSetting = regexp.MustCompile(`(?i)\b(password|passwd|pass|pwd|auth)\s*=`)

// parseURL never quotes what could be part of a password. The errors of package
// url do, and so do the driver's when an unescaped character has ended the
// password early and left its rest in the path or the query.
func parseURL(text string) (*goredis.Options, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	if scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return nil, errors.New("the URL must start with redis://, rediss:// or unix://")
	}
	end := strings.IndexAny(rest, "/?#")
	u, err := url.Parse(text)
	switch {
	case err != nil, end >= 0 && strings.Contains(rest[end:], "@"):
		return nil, errors.New("the URL is malformed: write redis://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"and percent-encode any space, /, ?, #, @ or % within a part")
	case scheme != "unix" && u.Hostname() == "":
		return nil, errors.New("the URL names no host")
	case passwordSetting.MatchString(u.Host + u.Path + "?" + u.RawQuery):
		return nil, errors.New("the password goes before the host: redis://:PASSWORD@HOST")
	}
	server, err := goredis.ParseURL(text)
	if err != nil {
		return nil, errors.New("the URL is malformed: " + strings.TrimPrefix(err.Error(), "redis: "))
	}
	return server, nil
}

// newClient takes from server only how to reach it and log in. Whatever else
// the driver can do, such as retrying and caching, stays off.
func newClient(server *goredis.Options, set settings) *goredis.Client {
	dial := server.Dialer
	if dial == nil {
		dial = goredis.NewDialer(server)
	}
	return goredis.NewClient(&goredis.Options{
		Network:                      server.Network,
		Addr:                         server.Addr,
		DB:                           server.DB,
		ClientName:                   server.ClientName,
		Username:                     server.Username,
		Password:                     server.Password,
		AuthEmptyPassword:            server.AuthEmptyPassword,
		CredentialsProvider:          server.CredentialsProvider,
		CredentialsProviderContext:   server.CredentialsProviderContext,
		StreamingCredentialsProvider: server.StreamingCredentialsProvider,
		PoolSize:                     server.PoolSize,
		DialTimeout:                  cmp.Or(server.DialTimeout, dialTimeout),
		ReadTimeout:                  cmp.Or(server.ReadTimeout, requestTimeout),
		WriteTimeout:                 server.WriteTimeout,

		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return failedDial{err}, nil //nolint:nilerr // the first write returns it
			}
			return conn, nil
		},
		OnConnect: func(ctx context.Context, conn *goredis.Conn) error {
			if server.OnConnect != nil {
				if err := server.OnConnect(ctx, conn); err != nil {
					return err
				}
			}
			return checkServer(ctx, conn, set.allowLoss)
		},
		MaxRetries:               -1,
		ContextTimeoutEnabled:    true,
		ConnMaxLifetime:          connectionLife,
		Protocol:                 2, // 3 looks for pushed messages around each request
		DisableIdentity:          true,
		PipelinePoolSize:         -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// A failedDial reports a dial's error on first use. Told at once, the driver
// would print it through a logger that belongs to the whole program, for each
// request of an outage, and after some failures would stop dialing for a second.
type failedDial struct{ err error }

func (c failedDial) Read([]byte) (int, error)       { return 0, c.err }
func (c failedDial) Write([]byte) (int, error)      { return 0, c.err }
func (failedDial) Close() error                     { return nil }
func (failedDial) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (failedDial) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (failedDial) SetDeadline(time.Time) error      { return nil }
func (failedDial) SetReadDeadline(time.Time) error  { return nil }
func (failedDial) SetWriteDeadline(time.Time) error { return nil }
