package index

import (
	"math"
	"reflect"
	"testing"
	"time"
)

func TestTextFindsWhatTheGoValueWould(t *testing.T) {
	for text, value := range map[string]any{
		"-128": int8(-128), "18446744073709551615": uint64(math.MaxUint64), "7": 7, "0.1": float32(0.1), "-1e+300": -1e300,
		"NaN": math.NaN(), "true": true, "a \x00": "a \x00", "": "", "2026-03-01T09:30:00.5Z": time.Date(2026, 3, 1, 9, 30, 0, 5e8, time.UTC),
	} {
		kind, _ := KindOf(reflect.TypeOf(value))
		code, err := kindNamed(kind.String()).Parse(text)
		if err != nil || code != kind.Encode("", reflect.ValueOf(value)) {
			t.Errorf("%q as %v: got %q, %v", text, kind, code, err)
		} else if back := kind.Text(Page{found: []position{{code: code}}}, 0); back != text {
			t.Errorf("%q as %v is shown as %q", text, kind, back)
		}
	}
	for text, kind := range map[string]string{"128": "int8", "-1": "uint", "1e39": "float32", "yes": "bool", "": "int64", "1 March": "time"} {
		if _, err := kindNamed(kind).Parse(text); err == nil {
			t.Errorf("%q passes for %s", text, kind)
		}
	}
}
