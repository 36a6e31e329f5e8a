package postgres

import (
	"fmt"
	"strings"
	"testing"
)

func TestConnectionStringsAsPeopleTypeThem(t *testing.T) {
	for _, url := range []string{
		"postgres://ada:p%40%2F@db:6432/bank",
		"postgresql://ada:p%40%2F@db:6432/bank?application_name=a@b",
		"\ufeff POSTGRES://ada:p%40%2F@db:6432/bank\r\n",
		"postgres://db:6432/bank?user=ada&password=p@/",
		"host=db port=6432 user=ada password='p@/' dbname=bank\r\n",
	} {
		config, err := parse(url)
		must(t, err)
		c := config.ConnConfig
		if got := fmt.Sprint(c.User, " ", c.Password, " ", c.Host, " ", c.Port, " ", c.Database); got != "ada p@/ db 6432 bank" {
			t.Errorf("%q was read as %s", url, got)
		}
	}
}

func TestPunctuationStaysInThePassword(t *testing.T) {
	for _, password := range []string{"a?b=c", "a#b", "a:b", "a&b", "a+b", "a,b", "[a]"} {
		config, err := parse("postgres://ada:" + password + "@db/bank")
		must(t, err)
		if c := config.ConnConfig; c.Password != password || c.Host != "db" {
			t.Errorf("%q was read as the password %q at %q", password, c.Password, c.Host)
		}
	}
}

func TestSlipsAreNamedAndThePasswordIsNot(t *testing.T) {
	for url, words := range map[string]string{
		" \n": "empty",
		"postgress://u:hunter2@db/x?sslmode=disable":      "must start with",
		"jdbc:postgresql://db/x?password=hunter2":         "must start with",
		"postgres:/u:hunter2@db/x?sslmode=disable":        "malformed",
		"postgres://u:a@hunter2@db/x":                     "%40",
		"postgres://u:12/hunter2@db/x":                    "%2F",
		"postgres://u:12/a?hunter2@db/x":                  "%2F",
		"postgres://u:hunter2%zz@db/x":                    "percent-encoded",
		"postgres://u:hunter2":                            "port",
		"postgres://db/x&password=hunter2":                "malformed",
		"postgres://u:hunter2@db/x?sslmode=on":            "sslmode",
		"postgres://u:hunter2@db/x?pool_max_conns=0":      "pool_max_conns",
		"postgres://u:hunter2@db/x?sslrootcert=/none.pem": "/none.pem",
		"host=db password=my hunter2":                     "malformed",
		"host=db password='hunter2":                       "malformed",
		"host=db user= password=hunter2":                  "malformed",
		"host=db sslrootcert= password=hunter2":           "malformed",
		"Host=db;Username=u;Password=hunter2":             "malformed",
	} {
		_, err := parse(url)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(fmt.Sprintf("%v %#v", err, err), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q and no password", url, err, words)
		}
	}
}
