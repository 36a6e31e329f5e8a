package persist

import (
	"fmt"
	"math"
	"testing"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestWalkFromSmallStatesIntoLargeOnesIsBounded(t *testing.T) {
	const small, large, largeBytes = 100, 12, 1 << 20
	table := memory.New().Data()
	j, stop := OpenReader(table, "c")
	defer stop()
	for i := range small + large {
		key, err := stateKey(j.states, ident.GrainID{Type: "T", Key: fmt.Sprintf("%03d", i)}, "s")
		if err == nil {
			_, err = store.Apply(t.Context(), table, store.Op{Kind: store.Put, Key: key, Value: make([]byte, i/small*largeBytes), Version: 1})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	met := 0
	for from, more := "", true; more; {
		states, rest, err := j.Walk("T").Read(t.Context(), from, math.MaxInt)
		bytes := 0
		for _, s := range states {
			from, bytes, met = s.NextGrain(), bytes+s.record.Size(), met+1
		}
		if more = rest; err != nil || bytes > store.DefaultScanBytes+largeBytes {
			t.Fatalf("one read brought %d bytes, %v", bytes, err)
		}
	}
	if met != small+large {
		t.Fatalf("met %d states, want %d", met, small+large)
	}
}
