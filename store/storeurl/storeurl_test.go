package storeurl_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/redis"
	"github.com/granary/granary/store/storeurl"
)

func TestEveryStore(t *testing.T) {
	for scheme, url := range map[string]func(*testing.T) string{
		"SQLite":     func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "50% #1.db") },
		"PostgreSQL": func(t *testing.T) string { return testserver.Postgres(t).URL() },
		"REDIS":      func(t *testing.T) string { return testserver.Redis(t).URL() },
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			if s, err := storeurl.Open(t.Context(), url, storeurl.MustExist()); s != nil || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, storeurl.ErrMalformed) {
				t.Fatalf("before there is a store: got %v, %v; want fs.ErrNotExist", s, err)
			}
			inserts := func(url string, options ...storeurl.Option) bool {
				s, err := storeurl.Open(t.Context(), url, options...)
				if err != nil {
					t.Fatal(err)
				}
				applied, err := store.Apply(t.Context(), s.Data(), store.Op{Kind: store.Put, Key: "k", Version: 1})
				if err := errors.Join(err, s.Close()); err != nil {
					t.Fatal(err)
				}
				return applied
			}
			_, rest, _ := strings.Cut(url, ":")
			if !inserts(url) || inserts("\ufeff "+scheme+":"+rest+"\r\n", storeurl.MustExist()) {
				t.Error("the two spellings do not name one new store")
			}
		})
	}
}

func TestForRedis(t *testing.T) {
	url := testserver.Redis(t, "--appendonly", "no").URL()
	if _, err := storeurl.Open(t.Context(), url); err == nil {
		t.Error("an unsafe server was accepted")
	}
	s, err := storeurl.Open(t.Context(), url, storeurl.ForRedis(redis.AllowLostWritesAndDuplicateActivations()))
	if err == nil {
		err = s.Close()
	}
	if err != nil {
		t.Error(err)
	}
}

func TestMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	for url, want := range map[string]string{
		" ":                              "is empty",
		"bank.db":                        "write sqlite:FILE",
		"./bank":                         "write sqlite:FILE",
		`C:\data\bank.db`:                "write sqlite:FILE",
		"sqlite3:bank":                   "write sqlite:FILE",
		"sqlite:":                        "path is empty",
		"sqlite: bank.db":                "a space",
		"sqlite://bank.db":               "sqlite:relative.db",
		"sqlite:bank.db?key=SECRET":      "no parameters",
		"sqlite::memory:":                "memory.New()",
		"postgres:/u:SECRET@db":          "two slashes",
		"rediss:SECRET@db":               "two slashes",
		"postgres://u:SECRET@x@db":       "@ out of place",
		"redis://:SECRET@":               "names no host",
		"postgress://u:SECRET@db":        "start with postgress://;",
		"jdbc:postgresql://u:SECRET@db":  "start with jdbc:postgresql://;",
		`"redis://:SECRET@db"`:           "quotation mark",
		"host=db user=u password=SECRET": "keywords and values",
		"u:SECRET@db:5432/bank":          "no known scheme",
		"u:SECRET://x@db":                "no known scheme",
		"SECRET":                         "no known scheme",
	} {
		_, err := storeurl.Open(t.Context(), url)
		if !errors.Is(err, storeurl.ErrMalformed) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want ErrMalformed, %q and no password", url, err, want)
		}
	}
	if files, err := os.ReadDir("."); err != nil || len(files) > 0 {
		t.Errorf("the directory holds %v (%v)", files, err)
	}
}
