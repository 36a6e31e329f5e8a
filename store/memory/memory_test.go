package memory_test

import (
	"testing"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memory.New() })
}
