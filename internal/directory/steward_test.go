package directory

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

var wholeRing = spans{{0, math.MaxUint64}}

func TestWrappingRangeMeetsARangeInTwoPieces(t *testing.T) {
	old := ring{[]uint64{10, 40, math.MaxUint64}, []ident.SiloID{siloID(0), siloID(1), siloID(0)}}
	gained := spans{{0, 20}, {31, math.MaxUint64}} // (30,20]
	want := spans{{11, 20}, {31, 40}}              // (10,20] and (30,40]
	if shares := old.divide(gained); len(shares) != 2 || shares[1].owner != siloID(1) || !slices.Equal(shares[1].spans, want) {
		t.Errorf("got %v; want %v from %v", shares, want, siloID(1))
	}
}

func TestSpansAreSets(t *testing.T) {
	positions := []uint64{0, 1, 2, 3, 4, 5, 6, math.MaxUint64 - 2, math.MaxUint64 - 1, math.MaxUint64}
	position := rapid.SampledFrom(positions)
	set := rapid.Map(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) span {
		a, b := position.Draw(t, "a"), position.Draw(t, "b")
		return span{min(a, b), max(a, b)}
	}), 0, 3), func(s []span) spans { return spans(s).union(nil) })
	rapid.Check(t, func(t *rapid.T) {
		a, b := set.Draw(t, "a"), set.Draw(t, "b")
		for _, p := range positions {
			x, y := a.contains(p), b.contains(p)
			if a.union(b).contains(p) != (x || y) || a.intersect(b).contains(p) != (x && y) || a.minus(b).contains(p) != (x && !y) {
				t.Fatalf("wrong at %d", p)
			}
		}
		if !slices.Equal(a.minus(b).union(a.intersect(b)), a) {
			t.Fatal("equal sets are different slices")
		}
	})
}

func TestWhoOwnsRanges(t *testing.T) {
	draining, idle := member(1), membership.Member{ID: siloID(2)}
	draining.Draining = true
	for _, c := range []struct {
		members []membership.Member
		owner   ident.SiloID
	}{
		{[]membership.Member{member(0), draining, idle}, siloID(0)},
		{[]membership.Member{draining, idle}, idle.ID},
		{[]membership.Member{draining, {ID: siloID(3), Draining: true}}, draining.ID},
	} {
		if r := newRing(c.members); !slices.Equal(r.territory(c.owner), wholeRing) {
			t.Errorf("of %v, %v does not own the whole ring", c.members, c.owner)
		}
	}
}

// Silos of different builds share a cluster, so the ring must stay as it is.
func TestRingLayoutIsFixed(t *testing.T) {
	r, got := newRing(members(0, 1, 2)), ""
	for i := range 24 {
		got += r.owner(ident.Hash(grain(i))).String()[6:7]
	}
	if want := "010021221211010210121121"; got != want || len(r.ends) != 3*pointsPerMember+1 {
		t.Errorf("%d arcs, with owners %s; want %s", len(r.ends), got, want)
	}
}

func view(number uint64, silos ...int) *membership.View {
	return &membership.View{Number: number, Members: members(silos...)}
}

func expectMoves(t *testing.T, got []*move, want ...moveKind) []*move {
	t.Helper()
	var kinds []moveKind
	for _, m := range got {
		kinds = append(kinds, m.kind)
	}
	if !slices.Equal(kinds, want) {
		t.Fatalf("started moves of kinds %v; want %v", kinds, want)
	}
	return got
}

func TestStewardPassesOnOnlyWhatHasArrived(t *testing.T) {
	s := steward{self: siloID(1)}
	fetch := expectMoves(t, s.adopt(view(2, 0, 1)), moveFetch)[0]
	expectMoves(t, s.adopt(view(3, 0, 1, 2)))
	expectMoves(t, s.adopt(view(4, 0, 1)))
	if len(s.offers) != 0 {
		t.Error("an offer to a dead silo is kept")
	}
	seal := expectMoves(t, s.finish(fetch, nil), moveSeal)[0]
	if !slices.Equal(s.locked(), seal.spans) {
		t.Error("what left and returned is not what is locked")
	}
	recovery := expectMoves(t, s.finish(seal, nil), moveRecover)[0]
	expectMoves(t, s.finish(recovery, nil))
	if len(s.locked()) != 0 {
		t.Error("ranges stay locked")
	}
}

func TestStewardMergesFailedFetches(t *testing.T) {
	s := steward{self: siloID(3)}
	fetches := expectMoves(t, s.adopt(view(9, 0, 1, 2, 3)), moveFetch, moveFetch, moveFetch)
	first := expectMoves(t, s.fail(fetches[0]), moveRecover)[0]
	expectMoves(t, s.fail(fetches[1]))
	expectMoves(t, s.fail(fetches[2]))
	if !slices.Equal(s.locked(), s.owned) {
		t.Error("a failed fetch opened its ranges")
	}
	second := expectMoves(t, s.finish(first, nil), moveRecover)[0]
	if !slices.Equal(second.spans, fetches[1].spans.union(fetches[2].spans)) {
		t.Error("the second recovery does not cover the other fetches")
	}
}

func TestStewardRecoversEverythingAfterASkippedView(t *testing.T) {
	s := steward{self: siloID(0)}
	s.finish(expectMoves(t, s.adopt(view(1, 0)), moveRecover)[0], nil)
	expectMoves(t, s.adopt(view(3, 0, 1)), moveDiscard, moveRecover)
	if !slices.Equal(s.locked(), s.owned) || len(s.offers) != 0 {
		t.Error("entries from before the gap are trusted")
	}
}
