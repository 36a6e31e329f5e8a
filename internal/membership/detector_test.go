package membership

import (
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

var siloA, siloB = ident.NewSiloID("a:1", 1), ident.NewSiloID("b:1", 1)

func TestDetectorsPatience(t *testing.T) {
	for name, c := range map[string]struct {
		lease   time.Duration
		probe   error
		gapFrom time.Duration // the observer misses its own heartbeats for 2 s from here
		want    time.Duration
	}{
		"lock free":           {leaseLength, errLockFree, time.Hour, 100 * ms},
		"refused":             {leaseLength, ErrRefused, time.Hour, 3300 * ms},
		"timing out":          {leaseLength, errInjected, time.Hour, 10 * sec},
		"answering":           {leaseLength, nil, time.Hour, 10 * sec},
		"longer lease":        {20 * sec, errInjected, time.Hour, 22 * sec},
		"observer with a gap": {leaseLength, errInjected, 7 * sec, 19 * sec},
	} {
		d, began := newDetector(Member{ID: siloA}, 10), time.Unix(1e9, 0)
		d.onRoster(began, &roster{Entries: []entry{{ID: siloA}, {ID: siloB, Lease: c.lease}}})
		for at := time.Duration(0); ; at += 100 * ms {
			now := began.Add(at)
			if at < c.gapFrom || at >= c.gapFrom+2*sec {
				d.onBeat(now)
			}
			fx := d.step(now)
			if fx.propose != nil || at > c.want {
				if at != c.want || !slices.Equal(fx.propose.Expire, []ident.SiloID{siloB}) {
					t.Errorf("%s: proposed %+v at %v, want an eviction at %v", name, fx.propose, at, c.want)
				}
				break
			}
			if fx.probe != nil {
				d.onProbed(now, siloB, c.probe)
			}
			if fx.read != nil {
				d.onRead(now, []sighting{{id: siloB, version: 5}})
			}
		}
	}
}

func TestBarIsConditional(t *testing.T) {
	l, r := ledger{memory.New().Control(), "p"}, new(roster)
	for _, id := range []ident.SiloID{siloA, siloB} {
		check(t, l.log(t.Context(), proposal{base: r, change: change{Join: &entry{ID: id}}}))
		rosters, err := l.since(t.Context(), r)
		check(t, err)
		r = rosters[0]
	}
	expire := func(id ident.SiloID, seen store.Version) error {
		return l.log(t.Context(), proposal{r, change{Expire: []ident.SiloID{id}}, map[ident.SiloID]store.Version{id: seen}})
	}
	wantErr(t, expire(siloB, firstBeat+1), errOvertaken) // the heartbeat has moved
	check(t, expire(siloB, firstBeat))
	wantErr(t, expire(siloA, firstBeat), errOvertaken) // the barred silo strikes back
}
