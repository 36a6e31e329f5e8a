package indexes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func long(n int, tail string) string { return strings.Repeat("x", n) + tail }

var (
	grainKeys = []string{"", "a", "a\x00", "b", "ab", "c", "d", "e", "f", "\xff", long(1023, "a"), long(1023, "b")}
	texts     = []string{"", "\x00", "a", "a\x00", "a\x00b", "a\x01", "\xff", long(765, ""), long(766, ""), long(767, ""), long(767, "\x00"),
		long(768, ""), long(768, "a"), long(1535, ""), long(9000, "a"), long(9000, "b"), long(9000, "")}
	ints   = []int64{math.MinInt64, -256, -1, 0, 1, 255, math.MaxInt64}
	uints  = []uint64{0, 1, 1 << 63, math.MaxUint64}
	floats = []float64{math.NaN(), -math.NaN(), math.Inf(-1), -1.5, math.Copysign(0, -1), 0, math.SmallestNonzeroFloat64, 2, math.Inf(1)}
	times  = []time.Time{{}, time.Unix(-1, 5), time.Unix(0, 0), time.Unix(0, 0).In(time.FixedZone("", 3600)), time.Unix(0, 1), time.Unix(1<<36, 0)}
	emails = []string{"", "", "ada", "bob", "eve", "ada bob", long(2000, "a"), long(2000, "b")}
)

type model struct {
	t     *testing.T
	r     *rand.Rand
	data  map[string]Data
	noted map[string]bool
}

// compare checks every kind of query of one index against the map.
func compare[V any](m *model, c granary.Caller, x *granary.Index[ItemRef, V], order func(V, V) int, values func(Data) []V, from, before V) {
	m.t.Helper()
	type entry struct {
		value V
		key   string
	}
	var entries []entry
	for key, d := range m.data {
		for _, v := range values(d) {
			entries = append(entries, entry{v, key})
		}
	}
	byValue := func(a, b entry) int { return cmp.Or(order(a.value, b.value), cmp.Compare(a.key, b.key)) }
	slices.SortFunc(entries, byValue)
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return byValue(a, b) == 0 })

	type page = granary.Page[ItemRef]
	ctx := m.t.Context()
	expect := func(name string, selects func(V) bool, query func(string, int) (page, error)) {
		m.t.Helper()
		var want []string
		for _, e := range entries {
			if selects(e.value) {
				want = append(want, e.key)
			}
		}
		if got := keys(m.t, 1+m.r.IntN(5), query); !slices.Equal(got, want) {
			m.t.Fatalf("%s of %T with %.20q and %.20q:\n got %.8q\nwant %.8q", name, from, fmt.Sprint(from), fmt.Sprint(before), got, want)
		}
	}
	above, below := func(v V) bool { return order(v, from) >= 0 }, func(v V) bool { return order(v, before) < 0 }
	expect("All", func(V) bool { return true }, func(at string, n int) (page, error) { return x.List(ctx, c, at, n) })
	expect("Equal", func(v V) bool { return order(v, from) == 0 }, func(at string, n int) (page, error) { return x.Equal(ctx, c, from, at, n) })
	expect("From", above, func(at string, n int) (page, error) { return x.From(ctx, c, from, at, n) })
	expect("Before", below, func(at string, n int) (page, error) { return x.Before(ctx, c, before, at, n) })
	expect("Range", func(v V) bool { return above(v) && below(v) }, func(at string, n int) (page, error) { return x.Range(ctx, c, from, before, at, n) })
}

func (m *model) compareAll(c granary.Caller) {
	m.t.Helper()
	r := m.r
	compare(m, c, byText, cmp.Compare, func(d Data) []Label { return []Label{Label(d.Text)} }, Label(pick(r, texts)), Label(pick(r, texts)))
	compare(m, c, byInt, cmp.Compare, func(d Data) []int64 { return []int64{d.Int} }, pick(r, ints), pick(r, ints))
	compare(m, c, byUint, cmp.Compare, func(d Data) []uint64 { return []uint64{d.Uint} }, pick(r, uints), pick(r, uints))
	compare(m, c, byFloat, cmp.Compare, func(d Data) []float64 { return []float64{d.Float} }, pick(r, floats), pick(r, floats))
	compare(m, c, byFlag, func(a, b bool) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) },
		func(d Data) []bool { return []bool{d.Flag} }, r.IntN(2) == 0, r.IntN(2) == 0)
	compare(m, c, byTime, func(a, b Stamp) int { return time.Time(a).Compare(time.Time(b)) },
		func(d Data) []Stamp { return []Stamp{Stamp(d.At)} }, Stamp(pick(r, times)), Stamp(pick(r, times)))
	compare(m, c, byTag, cmp.Compare, func(d Data) []string { return d.Tags }, pick(r, texts), pick(r, texts))
	compare(m, c, byEmail, cmp.Compare, func(d Data) []string { return strings.Fields(d.Email) }, pick(r, emails), pick(r, emails))

	stored := maps.Clone(m.noted)
	for key := range m.data {
		stored[key] = true
	}
	want := slices.SortedFunc(maps.Keys(stored), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	got := keys(m.t, 1+r.IntN(5), func(at string, n int) (granary.Page[ItemRef], error) {
		return granary.List[ItemRef](m.t.Context(), c, at, n)
	})
	if !slices.Equal(got, want) {
		m.t.Fatalf("listed %.8q, want %.8q", got, want)
	}
}

// change makes one random change. It tries a duplicate only if that must be refused.
func (m *model) change(c granary.Caller, enforced bool) {
	r, ctx := m.r, m.t.Context()
	key := pick(r, grainKeys)
	ref := GetItem(c, key)
	switch r.IntN(12) {
	case 0, 1:
		check(m.t, ref.Clear(ctx))
		delete(m.data, key)
		return
	case 2:
		check(m.t, ref.Note(ctx, "n"))
		m.noted[key] = true
		return
	}
	d := Data{pick(r, texts), pick(r, ints), pick(r, uints), pick(r, floats), r.IntN(2) == 0, pick(r, times), nil, pick(r, emails)}
	for range r.IntN(4) {
		d.Tags = append(d.Tags, pick(r, texts))
	}
	for other, held := range m.data {
		if other != key && slices.ContainsFunc(strings.Fields(d.Email), func(e string) bool { return slices.Contains(strings.Fields(held.Email), e) }) {
			if enforced {
				wantError(m.t, ref.Set(ctx, d), granary.ErrDuplicate)
			}
			return
		}
	}
	check(m.t, ref.Set(ctx, d))
	m.data[key] = d
}

func TestIndexesMatchAMapAcrossKillsUpgradesAndRollbacks(t *testing.T) {
	reversed := granary.NewIndex[ItemRef]("data", "int", func(d *Data) int64 { return ^d.Int }, granary.IndexVersion(-1))
	current := build(byText, byInt, byUint, byFloat, byFlag, byTime, byTag, byEmail)
	older := [][]granary.GrainType{build(), build(byText, reversed, byEmail)}
	granarytest.Run(t, granarytest.Config{Silos: 2, Grains: older[0], Configure: quiet}, func(t *testing.T, c *granarytest.Cluster) {
		m := &model{t, rand.New(rand.NewPCG(c.Seed(), 0)), map[string]Data{}, map[string]bool{}}
		front, silos, isCurrent := c.AddCaller(), []*granary.Silo{c.Silo(0), c.Silo(1)}, []bool{false, false}
		for round := range 24 {
			i := round % 2
			if m.r.IntN(2) == 0 {
				c.Stop(silos[i])
			} else {
				c.Kill(silos[i])
				awaitEviction()
			}
			grains := current
			if isCurrent[i] = round%6 >= 2 || m.r.IntN(3) == 0; !isCurrent[i] {
				grains = pick(m.r, older)
			}
			silos[i] = c.Add(grains...)
			complete := isCurrent[0] && isCurrent[1]
			for step := range 16 {
				m.change(front, complete && step > 4)
				if complete && step%8 == 4 {
					m.compareAll(front)
				}
			}
			if err := failure(t, byInt, front); !complete && !errors.Is(err, granary.ErrIndexIncomplete) {
				t.Fatalf("with an older silo: %v", err)
			}
		}
	})
}

func TestEntriesMatchTheStateAfterStoreFaults(t *testing.T) {
	current := build(byText, byInt, byUint, byFloat, byFlag, byTime, byTag, byEmail)
	run(t, 2, current, func(t *testing.T, c *granarytest.Cluster) {
		m := &model{t, rand.New(rand.NewPCG(c.Seed(), 0)), map[string]Data{}, map[string]bool{}}
		c.Shake(granarytest.Faults{StoreFaults: 0.2, LongestStall: 2 * time.Second})
		for i := range 200 {
			d := Data{Text: pick(m.r, texts), Int: pick(m.r, ints), Email: pick(m.r, emails)}
			_ = GetItem(c.Silo(i%2), pick(m.r, grainKeys)).Set(t.Context(), d) // whatever came of it is read back below
		}
		c.Heal()
		awaitEviction()
		for _, key := range grainKeys {
			d, _, err := GetItem(c.Silo(0), key).Get(t.Context())
			check(t, err)
			if m.data[key] = d; d.Text == "" && d.Int == 0 && d.Email == "" { // it may never have been written
				check(t, GetItem(c.Silo(0), key).Set(t.Context(), d))
			}
		}
		m.compareAll(c.Silo(1))
	})
}
