package codec_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/granary/granary/internal/codec"
)

func showsAs[T any](t *testing.T, value T, want string) {
	t.Helper()
	encoded, err := codec.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := codec.JSON(encoded); err != nil || string(got) != want || !json.Valid(got) {
		t.Errorf("%T: got %s, %v; want %s", value, got, err, want)
	}
	for n := range encoded {
		if got, err := codec.JSON(encoded[:n]); err == nil {
			t.Errorf("%T: its first %d bytes pass for %s", value, n, got)
		}
	}
}

func TestJSONOfEveryKind(t *testing.T) {
	type point struct{ X, Y int }
	var none *int
	noon := time.Date(2026, 3, 1, 12, 0, 0, 5, time.UTC)
	showsAs(t, []int64{math.MinInt64, 1<<53 + 1}, `[-9223372036854775808,9007199254740993]`)
	showsAs(t, uint64(math.MaxUint64), `18446744073709551615`)
	showsAs(t, []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0.1, 1e300, 1e6}, `["NaN","Infinity","-Infinity",0.1,1e+300,1000000]`)
	showsAs(t, float32(0.1), `0.1`)
	showsAs(t, complex(1, math.NaN()), `{"$complex":[1,"NaN"]}`)
	showsAs(t, complex64(complex(0.1, 2)), `{"$complex":[0.1,2]}`)
	showsAs(t, "é\"\\\n\x1b", `"é\"\\\n\u001b"`)
	showsAs(t, "a\xff", `{"$string":"\"a\\xff\""}`)
	showsAs(t, []byte{1, 2}, `{"$bytes":"AQI="}`)
	showsAs(t, []time.Time{noon, {}}, `["2026-03-01T12:00:00.000000005Z","0001-01-01T00:00:00Z"]`)
	showsAs(t, time.Unix(1, 0).UTC(), `"1970-01-01T00:00:01Z"`)
	showsAs(t, noon.In(time.FixedZone("", 3600)), `"2026-03-01T13:00:00.000000005+01:00"`)
	showsAs(t, noon.In(time.FixedZone("", 61)), `"2026-03-01T12:01:01.000000005+00:01:01"`)
	showsAs(t, &none, `null`)
	showsAs(t, map[string]bool{}, `{}`)
	showsAs(t, map[int]map[bool]point{-7: {true: {1, 2}}}, `{"-7":{"true":{"X":1,"Y":2}}}`)
	showsAs(t, map[point][]int{{1, 2}: {3}}, `{"$map":[[{"X":1,"Y":2},[3]]]}`)
	showsAs(t, map[string]int{"\xff": 1}, `{"$map":[[{"$string":"\"\\xff\""},1]]}`)
	showsAs(t, map[string]string{"$bytes": "AQI="}, `{"$map":[["$bytes","AQI="]]}`)
}

func TestJSONMendsEveryEntryOfAMap(t *testing.T) {
	for encoded, want := range map[string]string{
		"\x83\x01\xa1a\x02\x90\x03\xc0": `{"1":"a","2":[],"3":null}`,
		"\x82\xa1a\x01\xc0\x02":         `{"$map":[["a",1],[null,2]]}`,
	} {
		if got, err := codec.JSON([]byte(encoded)); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestJSONKeepsWhatIsTooDeepAsItIs(t *testing.T) {
	const shown = 64
	encoded := append(bytes.Repeat([]byte{0x91}, 1<<20), 7)
	want := strings.Repeat("[", shown) + `{"$msgpack":"` + base64.StdEncoding.EncodeToString(encoded[shown:]) + `"}` + strings.Repeat("]", shown)
	if got, err := codec.JSON(encoded); err != nil || string(got) != want {
		t.Errorf("got %.200s, %v", got, err)
	}
}

func TestJSONOfAnyBytesIsValidOrAnError(t *testing.T) {
	telling := rapid.SampledFrom([]byte{0, 1, 12, 0x81, 0x82, 0x91, 0x92, 0xa1, 0xc0, 0xc1, 0xc4, 0xc7, 0xca, 0xd4, 0xd6, 0xd7, 0xdd, 0xdf, 0xff})
	rapid.Check(t, func(t *rapid.T) {
		encoded := rapid.SliceOfN(rapid.OneOf(telling, rapid.Byte()), 0, 20).Draw(t, "encoded")
		for n := range len(encoded) + 1 {
			if got, err := codec.JSON(encoded[:n]); err == nil && !json.Valid(got) {
				t.Fatalf("%x shows as %s", encoded[:n], got)
			}
		}
	})
}
