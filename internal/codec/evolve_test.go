package codec_test

import (
	"math"
	"slices"
	"testing"

	"github.com/granary/granary/internal/codec"
)

func becomes[From, To any](from From, want To) func(*testing.T) {
	return func(t *testing.T) {
		got, err := decoded[To](t, encoded(t, from))
		check(t, err)
		equal(t, got, want)
	}
}

func cannotBecome[To, From any](from From, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		_, err := decoded[box[To]](t, encoded(t, box[From]{from}))
		wantError(t, err, append(parts, ".V")...)
	}
}

func TestChangedTypes(t *testing.T) {
	type before struct {
		ID      int
		Name    string
		Removed []item
	}
	type after struct {
		Added map[string]int
		Title string `granary:"Name"`
		base
	}
	cases{
		"forward":           becomes(before{1, "a", []item{{}}}, after{Title: "a", base: base{1}}),
		"backward":          becomes(after{map[string]int{"x": 1}, "a", base{1}}, before{ID: 1, Name: "a"}),
		"wider":             becomes([]int8{-5}, []int64{-5}),
		"signed":            becomes(uint64(200), int16(200)),
		"to float":          becomes([]int{-3, 1 << 40}, []float32{-3, 1 << 40}),
		"wider float":       becomes(float32(0.5), 0.5),
		"narrower float":    becomes(0.5, float32(0.5)),
		"wider complex":     becomes(complex64(1i), 1i),
		"to pointer":        becomes(5, new(5)),
		"from pointer":      becomes([]*int{nil, new(5)}, []int{0, 5}),
		"to bytes":          becomes("a", []byte("a")),
		"longer array":      becomes([1]int{1}, [2]int{1}),
		"many grown items":  becomes(make([]struct{}, 50_000), make([]item, 50_000)),
		"narrower":          cannotBecome[int8](128, "128 does not fit in int8"),
		"narrower unsigned": cannotBecome[uint8](256, "256 does not fit in uint8"),
		"negative":          cannotBecome[uint64](-1, "-1 does not fit"),
		"too big for int":   cannotBecome[int64](uint64(math.MaxUint64), "18446744073709551615"),
		"inexact float":     cannotBecome[float32](0.1, "0.1 does not fit"),
		"inexact integer":   cannotBecome[float64](int64(1<<53+1), "does not fit"),
		"inexact complex":   cannotBecome[complex64](0.1i, "does not fit"),
		"another kind":      cannotBecome[int]("5", "found str"),
		"shorter array":     cannotBecome[[1]int]([]int{1, 2}, "2 items"),
		"fewer bytes":       cannotBecome[[1]byte]([]byte{1, 2}, "2 bytes"),
		"merged keys":       cannotBecome[map[struct{}]int](map[base]int{{1}: 1, {2}: 2}, "two keys"),
		"another grain":     cannotBecome[parcelRef](account("a", caller), "Account", "Parcel"),
		"another key":       cannotBecome[numberedRef](account("007", caller), "007"),
	}.run(t)
}

type newLine struct {
	N    int
	Tags map[string]int
	Note string
}

type oldLine struct {
	N    int
	Tags map[string]int
}

type ledger[Line any] struct {
	One   Line
	Maybe *Line
	Named map[string]Line
	Lines []Line
	Pages [][]Line
}

// rewrite has old code load stored, then edit and write it once per edit.
func rewrite[Old, New any](t *testing.T, stored New, edits ...func(*Old)) (result New, err error) {
	t.Helper()
	var v Old
	b := encoded(t, stored)
	u, err := plan[Old](t).DecodeStored(b, &v, callee)
	check(t, err)
	clear(b)
	for _, edit := range edits {
		edit(&v)
		if b, u, err = plan[Old](t).AppendStored(nil, &v, u); err != nil {
			return result, err
		}
	}
	return decoded[New](t, b)
}

func TestUnknownFieldsFollowTheirOwners(t *testing.T) {
	line := func(n int, note string) newLine { return newLine{N: n, Note: note} }
	got, err := rewrite(t, ledger[newLine]{
		One:   line(1, "one"),
		Maybe: new(line(2, "gone")),
		Named: map[string]newLine{"a": line(3, "a"), "b": line(4, "gone")},
		Pages: [][]newLine{{line(5, "x")}, {line(6, "y"), line(7, "z")}},
	}, func(l *ledger[oldLine]) {
		l.One.N, l.Maybe, l.Named["a"] = 10, nil, oldLine{N: 30}
		delete(l.Named, "b")
		slices.Reverse(l.Pages)
	}, func(l *ledger[oldLine]) {
		l.Maybe, l.Named["b"] = &oldLine{N: 2}, oldLine{N: 4}
	})
	check(t, err)
	equal(t, got, ledger[newLine]{
		One:   line(10, "one"),
		Maybe: new(line(2, "")),
		Named: map[string]newLine{"a": line(30, "a"), "b": line(4, "")},
		Pages: [][]newLine{{line(6, "y"), line(7, "z")}, {line(5, "x")}},
	})

	keys, err := rewrite(t, map[item]int{{"a", 1, 2}: 1}, func(m *map[struct{ SKU string }]int) {
		(*m)[struct{ SKU string }{"a"}]++
	})
	check(t, err)
	equal(t, keys, map[item]int{{"a", 1, 2}: 2})
}

func TestUnknownFieldsInSlices(t *testing.T) {
	tags := map[string]int{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8, "i": 9}
	a, b, twin := newLine{1, tags, "a"}, newLine{2, nil, "b"}, newLine{2, nil, "twin"}
	type lines = []oldLine
	for name, c := range map[string]struct {
		stored []newLine
		edit   func(lines) lines
		want   []newLine // nil if refused
	}{
		"append":                {[]newLine{a, b}, func(l lines) lines { return append(l, l[1]) }, []newLine{a, b, {N: 2}}},
		"prepend":               {[]newLine{a, b}, func(l lines) lines { return append(lines{{N: 9}}, l...) }, []newLine{{N: 9}, a, b}},
		"reorder":               {[]newLine{b, twin, a}, func(l lines) lines { return lines{l[2], l[0], l[1]} }, []newLine{a, b, twin}},
		"remove":                {[]newLine{a, b}, func(l lines) lines { return l[1:] }, []newLine{b}},
		"remove all":            {[]newLine{a, b}, func(l lines) lines { return l[:0] }, []newLine{}},
		"remove an exact twin":  {[]newLine{b, b}, func(l lines) lines { return l[1:] }, []newLine{b}},
		"remove one of twins":   {[]newLine{b, twin}, func(l lines) lines { return l[1:] }, nil},
		"insert a twin":         {[]newLine{b, a}, func(l lines) lines { return lines{l[0], l[0], l[1]} }, nil},
		"change":                {[]newLine{a, b}, func(l lines) lines { l[1].N++; return l }, nil},
		"change into a sibling": {[]newLine{a, b}, func(l lines) lines { l[0] = l[1]; return l }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := rewrite(t, box[[]newLine]{c.stored}, func(v *box[lines]) { v.V = c.edit(v.V) }, func(*box[lines]) {})
			if c.want == nil {
				wantError(t, err, ".V[", "stored field Note", "`granary:\"Note,drop\"`")
				return
			}
			check(t, err)
			equal(t, got.V, c.want)
		})
	}
}

func TestRefusedWriteChangesNothing(t *testing.T) {
	stored := encoded(t, []newLine{{N: 1, Note: "a"}})
	var v []oldLine
	p := plan[[]oldLine](t)
	u, err := p.DecodeStored(stored, &v, nil)
	check(t, err)
	_, _, err = p.AppendStored(nil, &[]oldLine{{N: 2}}, u)
	wantError(t, err, "Note")
	_, _, err = p.AppendStored(nil, new([]oldLine), u) // a write that the store then fails
	check(t, err)
	b, _, err := p.AppendStored([]byte("head"), &v, u)
	check(t, err)
	equal(t, string(b), "head"+string(stored))
}

func TestNothingToKeep(t *testing.T) {
	type dropping struct {
		N int
		_ struct{} `granary:"Note,drop"`
	}
	u, err := plan[[]dropping](t).DecodeStored(encoded(t, []newLine{{N: 1, Note: "a"}}), new([]dropping), nil)
	check(t, err)
	equal(t, u, (*codec.Unknown)(nil))
}
