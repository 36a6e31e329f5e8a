package admin

import (
	"fmt"
	"testing"

	"github.com/granary/granary/internal/ops"
)

func TestSeriesOf(t *testing.T) {
	early := map[subject]ops.Rates{{}: {Calls: 99}, {"A", ""}: {Calls: 1}, {"B", "Get"}: {Calls: 2}, {"C", "Get"}: {Calls: 7}}
	late := map[subject]ops.Rates{{"B", "Put"}: {Calls: 3}, {"B", "Idle"}: {}}
	for i, name := range "BCDEFG" {
		late[subject{string(name), ""}] = ops.Rates{Calls: uint64(2 + i)}
	}
	for whole, want := range map[subject]string{
		{}:           "B:0,2 C:0,3 D:0,4 E:0,5 F:0,6 G:0,7 ",
		{"B", ""}:    "Get:2,0 Put:0,3 ",
		{"B", "Get"}: "Get:2,0 ",
		{"Z", ""}:    "",
	} {
		got := ""
		for _, s := range seriesOf([]point{{rates: early}, {rates: late}}, whole) {
			got += fmt.Sprintf("%s:%d,%d ", s.Name, s.Points[0].Calls, s.Points[1].Calls)
		}
		if got != want {
			t.Errorf("%v has the lines %q, want %q", whole, got, want)
		}
	}
}
