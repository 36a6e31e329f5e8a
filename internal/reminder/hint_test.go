package reminder

import (
	"context"
	"fmt"
	"testing"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

func TestOneSearchReachesTheOnlyFitHost(t *testing.T) {
	view := new(membership.View)
	for n := range 5 {
		id, err := ident.ParseSiloID(fmt.Sprintf("silo%d:4100#1", n))
		if err != nil {
			t.Fatal(err)
		}
		view.Members = append(view.Members, membership.Member{ID: id, Types: map[string][]string{"T": {"remind"}}})
	}
	fit := view.Members[1].ID
	for range 1000 { // the hosts are tried in random order
		at := view.Members[0].ID
		s := &Service{unfit: map[host]bool{}, Config: Config{
			View: func() *membership.View { return view }, Method: "remind",
			Hint: func(_ context.Context, _ ident.GrainID, h Hint) (Answer, error) {
				if at == fit {
					return Answer{Ticked: true}, nil
				}
				answer := Answer{Unfit: "it has no OnReminder", Silo: at}
				if !h.MoveTo.IsZero() {
					at = h.MoveTo
				}
				return answer, nil
			},
		}}
		if ticked, err := s.hint(t.Context(), id{grain: ident.GrainID{Type: "T"}}); !ticked {
			t.Fatalf("the search ended at %v: %v", at, err)
		}
	}
}
