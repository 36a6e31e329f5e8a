// Package storeurl opens the store that a URL names, for programs that take it
// from a flag or the environment. Importing it compiles every database driver.
package storeurl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
	"github.com/granary/granary/store/postgres"
	"github.com/granary/granary/store/redis"
	"github.com/granary/granary/store/sqlite"
)

// ErrMalformed means that a URL cannot be used as it is written, so no store was
// tried. The error's message says what to change.
var ErrMalformed = rules.ErrMalformed

// A Store is a [store.Store] that its opener must close.
type Store interface {
	store.Store
	io.Closer
}

// An Option changes how a store is opened.
type Option func(*settings)

type settings struct {
	sqlite   []sqlite.Option
	postgres []postgres.Option
	redis    []redis.Option
}

// MustExist creates no store. If there is none at the URL, Open fails with an
// error that matches [io/fs.ErrNotExist].
func MustExist() Option {
	return func(s *settings) {
		s.sqlite = append(s.sqlite, sqlite.MustExist())
		s.postgres = append(s.postgres, postgres.MustExist())
		s.redis = append(s.redis, redis.MustExist())
	}
}

// ForRedis passes options to [redis.Open]. Other stores ignore them.
func ForRedis(options ...redis.Option) Option {
	return func(s *settings) { s.redis = append(s.redis, options...) }
}

const forms = "sqlite:FILE, postgres://USER:PASSWORD@HOST/DATABASE or redis://:PASSWORD@HOST"

// Open opens, and by default creates, the store at one of:
//
//	sqlite:FILE
//	postgres://… or postgresql://…
//	redis://… or rediss://…
//
// FILE is a plain path, with nothing escaped. Space around the URL and the
// scheme's letter case do not matter. No error shows a password.
func Open(ctx context.Context, url string, options ...Option) (Store, error) {
	var set settings
	for _, option := range options {
		option(&set)
	}
	url = strings.TrimSpace(strings.TrimPrefix(url, "\ufeff"))
	scheme, rest, found := strings.Cut(url, ":")
	if !found {
		return nil, rules.Malformed(mistyped(url))
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "sqlite":
		if err := checkFile(rest); err != nil {
			return nil, rules.Malformed(err)
		}
		return opened(sqlite.Open(ctx, rest, set.sqlite...))
	case "postgres", "postgresql", "redis", "rediss":
		if !strings.HasPrefix(rest, "//") {
			return nil, rules.Malformed(fmt.Errorf("the store's URL lacks the two slashes of %s://", scheme))
		}
		if url = scheme + ":" + rest; strings.HasPrefix(scheme, "postgres") {
			return opened(postgres.Open(ctx, url, set.postgres...))
		}
		return opened(redis.Open(ctx, url, set.redis...))
	}
	return nil, rules.Malformed(mistyped(url))
}

// opened keeps a nil pointer out of the interface.
func opened(s Store, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

// checkFile refuses what would quietly make a store in an unexpected place.
func checkFile(path string) error {
	switch {
	case strings.HasPrefix(path, "//"):
		return errors.New("tools disagree on what sqlite:// means; write sqlite:relative.db or sqlite:/absolute.db")
	case strings.Contains(path, "?"):
		return errors.New("sqlite:FILE takes no parameters; leave out the ? and what follows")
	case path != strings.TrimSpace(path):
		return errors.New("the store's URL has a space between sqlite: and the file's name")
	}
	return nil
}

var (
	otherScheme = regexp.MustCompile(`^(jdbc:)?[A-Za-z][A-Za-z0-9+-]{0,24}://`)
	keywords    = regexp.MustCompile(`(^|\s)(host|dbname|user)\s*=`)
	fileName    = regexp.MustCompile(`(?i)^(sqlite3|file):|^[.~/]|\.(db|sqlite3?)$`)
)

// mistyped guesses what was meant. It quotes at most a scheme, since in a text
// of unknown form anything else could be a password.
func mistyped(url string) error {
	switch scheme := otherScheme.FindString(url); {
	case url == "":
		return errors.New("the store's URL is empty; write " + forms)
	case url[0] == '"' || url[0] == '\'':
		return errors.New("the store's URL starts with a quotation mark; leave that out")
	case scheme != "":
		return fmt.Errorf("no store has URLs that start with %s; write %s", scheme, forms)
	case keywords.MatchString(url):
		return errors.New("the store is given as keywords and values; write postgres://USER:PASSWORD@HOST/DATABASE")
	case fileName.MatchString(url):
		return errors.New("the store's URL looks like a file's name; write sqlite:FILE")
	}
	return errors.New("the store's URL has no known scheme; write " + forms)
}
