package codec_test

import (
	"errors"
	"math"
	"math/big"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/granary/granary/internal/codec"
)

type cases map[string]func(*testing.T)

func (c cases) run(t *testing.T) {
	for name, test := range c {
		t.Run(name, test)
	}
}

// arrivesAs checks what both the wire and the local copy deliver.
func arrivesAs[T any](v, want T) func(*testing.T) {
	return func(t *testing.T) {
		got, err := decoded[T](t, encoded(t, v))
		check(t, err)
		equal(t, got, want)
		_, err = plan[T](t).Detach(&v, callee)
		check(t, err)
		equal(t, v, want)
	}
}

func arrives[T any](v T) func(*testing.T) { return arrivesAs(v, v) }

func TestCarried(t *testing.T) {
	type stamp time.Time
	type skipping struct {
		Kept   int
		hidden []int    `granary:"-"`
		Done   chan int `granary:"-"`
		_      int
	}
	type shadowing struct {
		base `granary:"base"`
		*item
		ID int
	}
	now := time.Now()
	utc := now.UTC().Round(0)
	address, _ := url.Parse("https://ada@example.com/a?b#c")
	cases{
		"integers":           arrives([]int64{0, -1, -33, 128, math.MinInt64, math.MaxInt64}),
		"unsigned":           arrives([]uint16{0, 255, math.MaxUint16}),
		"floats":             arrives([]float64{0.1, math.Inf(-1), math.SmallestNonzeroFloat64}),
		"complex":            arrives(complex64(1 + 2i)),
		"nil and empty":      arrives([][]int{nil, {}}),
		"bytes":              arrives([][]byte{nil, {}, {0}}),
		"maps":               arrives([]map[int]struct{}{nil, {}, {1: {}}}),
		"empty structs":      arrives(make([]struct{}, 100_000)),
		"pointers":           arrives([]**int{nil, new(*int), new(new(0))}),
		"pointer to nil":     arrives([]**[]int{new(new([]int)), new(&[]int{})}),
		"pointer to no ref":  arrives(new(accountRef)),
		"pointer to shared":  arrives(new(immutable[*int])),
		"embedded":           arrives(shadowing{base{1}, &item{SKU: "a"}, 2}),
		"skipped":            arrivesAs([]skipping{{Kept: 1, hidden: []int{1}, Done: make(chan int)}}, []skipping{{Kept: 1}}),
		"deepest list":       arrives(listOf(codec.MaxDepth)),
		"times":              arrives([]time.Time{{}, utc, time.Date(-40000, 1, 1, 0, 0, 0, 1, time.UTC), time.Unix(1<<60, 9).UTC()}),
		"local time":         arrivesAs(now, now.Round(0)),
		"zone":               arrivesAs(now.In(time.FixedZone("odd", -3723)), now.In(time.FixedZone("", -3723)).Round(0)),
		"named time":         arrives(stamp(utc)),
		"time keys":          arrives(map[time.Time]int{utc: 1, {}: 2}),
		"foreign marshalers": arrives(map[uuid.UUID]*url.URL{{1}: address, {2}: nil}),
		"pointer marshaler":  arrives(*big.NewInt(12)),
		"byte marshaler":     arrives([]mood{happy}),
		"promoted marshaler": arrives(stamped{utc, "kept"}),
		"promoted twice":     arrives(struct{ *stamped }{&stamped{utc, "kept"}}),
		"own over promoted":  arrives(labelled{label: "kept"}),
		"generic own":        arrives(tagged[int]{label: "kept"}),
		"generic promoted":   arrives(retagged[int]{tagged[int]{label: "kept"}, "too"}),
		"refs":               arrivesAs([]accountRef{{}, account("", caller)}, []accountRef{{}, account("", callee)}),
		"shared refs": arrivesAs(
			map[int]immutable[[]accountRef]{1: {Value: []accountRef{account("a", caller)}}},
			map[int]immutable[[]accountRef]{1: {Value: []accountRef{account("a", callee)}}}),
		"larger by estimate only": arrives(make([]int64, codec.MaxBytes/8)),
	}.run(t)
}

func refused[T any](parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		_, err := codec.For[T]()
		wantError(t, err, parts...)
	}
}

func TestRefusedTypes(t *testing.T) {
	type order struct{ Items []box[map[string]chan int] }
	cases{
		"channel":     refused[order]("codec_test.order.Items[].V[]: chan int", `granary:"-"`),
		"function":    refused[box[func()]](".V: func()"),
		"interface":   refused[box[any]](".V:", "concrete type"),
		"unexported":  refused[struct{ secret int }]("value.secret", "export it"),
		"mutex":       refused[struct{ sync.Mutex }]("value.Mutex.mu", "unexported"),
		"pointer key": refused[map[box[*int]]int]("identity"),
		"never trimmed by a promoted marshaler": refused[struct {
			time.Time
			note string
		}]("value.note"),
		"shadowed": refused[struct {
			base
			ID int
		}](`two fields are named "ID"`),
		"dropped and present": refused[struct {
			A int
			_ struct{} `granary:"A,drop"`
		}](`two fields are named "A"`),
		"option": refused[struct {
			A int `granary:"a,omitempty"`
		}]("value.A", "omitempty"),
	}.run(t)
}

// fails checks that both the wire and the local copy refuse v.
func fails[T any](v T, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		b, err := plan[T](t).Append([]byte("kept"), &v)
		if err == nil {
			_, err = decoded[T](t, b[4:])
		} else {
			equal(t, string(b), "kept")
		}
		wantError(t, err, parts...)
		_, err = plan[T](t).Detach(&v, callee)
		wantError(t, err, parts...)
	}
}

func TestRefusedValues(t *testing.T) {
	type nest []nest
	type graph map[string]graph
	ring, loop, web := &list{}, nest{nil}, graph{}
	ring.Next, loop[0], web["self"] = ring, loop, web
	var bomb nest
	for range 5 {
		bomb = nest{bomb}
		for range 999 {
			bomb = append(bomb, bomb[0])
		}
	}
	huge := strings.Repeat("x", codec.MaxBytes-4)
	zone := func() time.Time { return time.Unix(0, 0).In(time.FixedZone("a", 61)) }
	cases{
		"pointer cycle":    fails(ring, "list.Next.Next", "cycle"),
		"slice cycle":      fails(loop, "cycle"),
		"map cycle":        fails(web, "[self]", "cycle"),
		"too deep":         fails(listOf(codec.MaxDepth+1), "25000"),
		"exponential":      fails(bomb, "16 MiB"),
		"one byte over":    fails(huge, "16 MiB"),
		"at the limit":     arrives(huge[1:]),
		"bytes":            fails(box[[]byte]{make([]byte, codec.MaxBytes+1)}, ".V:", "16 MiB"),
		"shared bytes":     fails(immutable[[]byte]{Value: make([]byte, codec.MaxBytes)}, "16 MiB"),
		"countless items":  fails(make([]struct{}, math.MaxInt), "16 MiB"),
		"marshaler error":  fails([]mood{happy, 0}, "[1]", "no such mood"),
		"marshaler panic":  fails(map[int]mood{4: panicsOnWrite}, "[4]", "panicked: boom"),
		"unmarshaler":      fails(box[mood]{failsOnRead}, ".V: unmarshaling"),
		"long key":         fails(account(strings.Repeat("k", 1025), caller), "1024"),
		"keys that merge":  fails(map[time.Time]int{zone(): 1, zone(): 2}, "two keys"),
		"error is wrapped": func(t *testing.T) { _, err := codec.Marshal(mood(0)); equal(t, errors.Is(err, errMood), true) },
	}.run(t)
}

func TestTuple(t *testing.T) {
	type short struct {
		P0 int8 `granary:"cents"`
	}
	type long struct {
		P0 int
		P1 []string `granary:"notes"`
	}
	shorts, err := codec.TupleFor[short]()
	check(t, err)
	longs, err := codec.TupleFor[long]()
	check(t, err)

	var s short
	var l long
	b, _ := longs.Append(nil, &long{5, []string{"a"}})
	check(t, shorts.Decode(b, &s, nil))
	equal(t, s, short{5})
	b, _ = shorts.Append(nil, &s)
	equal(t, b, []byte{0x91, 5})
	check(t, longs.Decode(b, &l, nil))
	equal(t, l, long{P0: 5})

	b, _ = longs.Append(nil, &long{P0: 300})
	equal(t, shorts.Decode(b, new(short), nil).Error(), "cents: 300 does not fit in int8")
	_, err = codec.TupleFor[struct {
		P0 box[func()] `granary:"done"`
	}]()
	wantError(t, err, "done.V: func()")
}

func TestShared(t *testing.T) {
	data := []byte("large")
	v := immutable[[]byte]{Value: data}
	equal(t, encoded(t, v), encoded(t, data))
	_, err := plan[immutable[[]byte]](t).Detach(&v, callee)
	check(t, err)
	equal(t, &v.Value[0] == &data[0], true)
}

func TestSnapshot(t *testing.T) {
	v := sample()
	v.When, v.Ref, v.Scratch = time.Now(), account("a", caller), []int{1}
	v.Tree = nil
	snapshot, err := plan[everything](t).Snapshot(&v)
	check(t, err)
	equal(t, snapshot, v)
	equal(t, &snapshot.Scratch[0] == &v.Scratch[0], true)
	v.Scratch = nil
	sharesNothing(t, snapshot, v)

	_, err = plan[box[mood]](t).Snapshot(new(box[mood]))
	check(t, err) // though the zero mood cannot be marshaled
}

// A value on the stack must survive the stack's moving in the middle of a call.
func TestStackGrowth(t *testing.T) {
	type holder struct {
		List  *list
		Items []int
		Blob  blob
		ByKey map[int]int
	}
	p, deep := plan[holder](t), listOf(5000)
	b := encoded(t, holder{deep, []int{1, 2}, blob{[]byte{3}}, map[int]int{4: 5}})
	var wire, local holder
	var wg sync.WaitGroup
	wg.Go(func() {
		var v holder
		if p.Decode(b, &v, nil) == nil {
			wire = v
		}
	})
	wg.Go(func() {
		items, data := [2]int{1, 2}, [1]byte{3}
		v := holder{deep, items[:], blob{data[:]}, map[int]int{4: 5}}
		if _, err := p.Detach(&v, nil); err == nil {
			local = v
		}
	})
	wg.Wait()
	equal(t, encoded(t, wire), b)
	equal(t, encoded(t, local), b)
}

// The encoding is stored, so it must never change.
func TestFormat(t *testing.T) {
	type record struct {
		N int `granary:"n"`
		P **int
		R accountRef
		T time.Time
	}
	equal(t, string(encoded(t, record{1, new(*int), account("k", caller), time.Unix(1, 0).In(time.FixedZone("", 60))})),
		"\x84\xa1n\x01\xa1P\xd4\x01\x01\xa1R\x92\xa7Account\xa1k\xa1T\x92\xd6\xff\x00\x00\x00\x01\x3c")
}
