package postgres

import (
	"testing"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) store.Store { return mustOpen(t, newSchema(t)) })
}
