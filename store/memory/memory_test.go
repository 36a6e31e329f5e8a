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

func TestClosedStoreFails(t *testing.T) {
	s := memory.New()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Data().Get(t.Context(), "k"); err == nil {
		t.Error("Get succeeded")
	}
	if _, err := s.Control().Commit(t.Context(), store.Group{}); err == nil {
		t.Error("Commit succeeded")
	}
}
