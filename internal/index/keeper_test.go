package index

import (
	"testing"

	"github.com/granary/granary/internal/membership"
)

// Members is nil here, since it may lag behind the view that woke the keeper.
func TestKeeperGoesByTheViewThatWokeIt(t *testing.T) {
	x := &Hosted{Index: New(Definition{GrainType: "Item", State: "data", Name: "n"}, Code{}, nil)}
	k := NewKeeper(Config{Types: map[string][]*Hosted{"Item": {x}}})
	k.Wake(&membership.View{Members: []membership.Member{{Types: map[string][]string{"Item": {"Get"}}}}})
	if wait := k.round(t.Context(), 1); wait != never {
		t.Fatalf("beside a host without the index, the next round is due in %v", wait)
	}
}
