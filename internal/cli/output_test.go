package cli

import (
	"strings"
	"testing"
)

func TestALongKeyWidensOnlyItsOwnRow(t *testing.T) {
	long := strings.Repeat("k", 1024)
	var text strings.Builder
	err := (&app{stdout: &output{to: &text}}).print(nil, func(t *table) {
		t.row("KEY", "AGE")
		t.row("front", "6s")
		t.row(long, "2s")
	})
	if want := "KEY    AGE\nfront  6s\n" + long + "  2s\n"; err != nil || text.String() != want {
		t.Errorf("got %q, %v", text.String(), err)
	}
}
