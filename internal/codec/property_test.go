package codec_test

import (
	"math/big"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func generated(depth int) *rapid.Generator[everything] {
	return rapid.Custom(func(t *rapid.T) everything {
		v := everything{
			base:    base{rapid.Int().Draw(t, "ID")},
			Bool:    rapid.Bool().Draw(t, "Bool"),
			Int8:    rapid.Int8().Draw(t, "Int8"),
			Uint:    rapid.Uint64().Draw(t, "Uint"),
			Float:   rapid.Float32().Draw(t, "Float"),
			Text:    string(rapid.SliceOf(rapid.Byte()).Draw(t, "Text")),
			Bytes:   rapid.SliceOf(rapid.Byte()).Draw(t, "Bytes"),
			Hash:    rapid.Make[[3]byte]().Draw(t, "Hash"),
			Grid:    rapid.Make[[2][]int16]().Draw(t, "Grid"),
			Items:   rapid.Make[[]item]().Draw(t, "Items"),
			ByName:  rapid.Make[map[string]*item]().Draw(t, "ByName"),
			ByPair:  rapid.Make[map[[2]int8][]string]().Draw(t, "ByPair"),
			Twice:   rapid.Make[**[]int]().Draw(t, "Twice"),
			Scratch: rapid.SliceOf(rapid.Int()).Draw(t, "Scratch"),
			Boxed:   box[[]uint16]{rapid.SliceOf(rapid.Uint16()).Draw(t, "Boxed")},
			Ref:     rapid.SampledFrom([]accountRef{{}, account("a", caller)}).Draw(t, "Ref"),
			Blob:    blob{rapid.SliceOf(rapid.Byte()).Draw(t, "Blob")},
			Big:     big.NewInt(rapid.Int64().Draw(t, "Big")),
			When: time.Unix(rapid.Int64().Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).In(
				rapid.SampledFrom([]*time.Location{time.UTC, time.Local, time.FixedZone("odd", -1)}).Draw(t, "zone")),
		}
		if depth > 0 {
			v.Tree = rapid.SliceOfN(generated(depth-1), 0, 2).Draw(t, "Tree")
		}
		return v
	})
}

func TestDetachEqualsTheWire(t *testing.T) {
	p := plan[everything](t)
	rapid.Check(t, func(t *rapid.T) {
		original := generated(2).Draw(t, "value")
		before, err := p.Snapshot(&original)
		check(t, err)
		b, err := p.Append(nil, &original)
		check(t, err)
		var wire everything
		check(t, p.Decode(b, &wire, callee))
		clear(b)

		local := original
		size, err := p.Detach(&local, callee)
		check(t, err)
		equal(t, local, wire)
		equal(t, size >= len(b), true)
		equal(t, local.When.Equal(original.When), true)
		sharesNothing(t, local, original)
		equal(t, original.Scratch, before.Scratch)
		for i := range original.Tree {
			equal(t, original.Tree[i].Ref, before.Tree[i].Ref)
			equal(t, original.Tree[i].Scratch, before.Tree[i].Scratch)
		}
	})
}

func sharesNothing(t failer, a, b everything) {
	t.Helper()
	seen := map[uintptr]bool{}
	addresses(reflect.ValueOf(a), func(address uintptr, _ reflect.Type) { seen[address] = true })
	addresses(reflect.ValueOf(b), func(address uintptr, typ reflect.Type) {
		if seen[address] {
			t.Fatalf("a %v is shared", typ)
		}
	})
}

// addresses yields the mutable memory that v reaches.
func addresses(v reflect.Value, yield func(uintptr, reflect.Type)) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			yield(v.Pointer(), v.Type())
			addresses(v.Elem(), yield)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Cap() > 0 {
			yield(v.Pointer(), v.Type())
		}
		for i := range v.Len() {
			addresses(v.Index(i), yield)
		}
	case reflect.Map:
		if !v.IsNil() {
			yield(v.Pointer(), v.Type())
		}
		for _, value := range v.Seq2() {
			addresses(value, yield)
		}
	case reflect.Struct:
		if path := v.Type().PkgPath(); path != "time" && path != "net/netip" {
			for _, field := range v.Fields() {
				addresses(field, yield)
			}
		}
	default:
	}
}
