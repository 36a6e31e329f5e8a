package postgres

import (
	"slices"
	"testing"

	"github.com/granary/granary/store"
)

// The conformance suite would not notice if only the client kept the budget.
func TestTheServerEndsAGetAtItsBudget(t *testing.T) {
	t.Parallel()
	url := newSchema(t)
	s := mustOpen(t, url)
	run(t, url, "INSERT INTO granary_data VALUES ('k', 1, repeat('v', 1 << 20)::bytea)")
	s.data.readBytes = store.GetBytes + 1<<10
	if records, err := s.Data().Get(t.Context(), slices.Repeat([]string{"k"}, 2000)...); len(records) != store.GetBytes>>20 {
		t.Fatalf("Get = %d records, %v", len(records), err)
	}
}
