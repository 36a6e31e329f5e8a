package postgres

import (
	"strings"
	"testing"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	conform(t, newSchema(t))
}

// conform empties one store for each subtest, since connecting costs more than most do.
func conform(t *testing.T, url string) {
	s, c := mustOpen(t, url), connect(t, url)
	storetest.Run(t, func(t *testing.T) store.Store {
		_, err := c.Exec(t.Context(), "DELETE FROM granary_data; DELETE FROM granary_control")
		must(t, err)
		if strings.HasSuffix(t.Name(), "/Closed") {
			return mustOpen(t, url)
		}
		return s
	})
}

// The pooler hands each transaction to another server process, and the
// database's defaults are the least convenient.
func TestConformanceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	testserver.Need(t, errShared)
	name := uniqueName()
	run(t, shared.URL(), "CREATE DATABASE "+name,
		"ALTER DATABASE "+name+" SET default_transaction_isolation = serializable",
		"ALTER DATABASE "+name+" SET synchronous_commit = off",
		"ALTER DATABASE "+name+" SET statement_timeout = '1min'")
	url := testserver.PgBouncer(t, shared, "default_pool_size = 3", "server_round_robin = 1").URL() + "&dbname=" + name
	conform(t, url)
}
