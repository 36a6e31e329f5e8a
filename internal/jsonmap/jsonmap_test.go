package jsonmap_test

import (
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/granary/granary/internal/jsonmap"
)

type tuple[T any] struct {
	V T `granary:"v"`
}

func write[T any](v T) (string, error) {
	results, err := jsonmap.ResultsOf(reflect.TypeFor[tuple[T]]())
	if err != nil {
		return "", err
	}
	out, err := results.Append(nil, &tuple[T]{v})
	return string(out), err
}

func read[T any](text string) (T, error) {
	var into tuple[T]
	params, err := jsonmap.ParamsOf(reflect.TypeOf(into))
	if err == nil {
		err = params.Read([]byte(`{"v":`+text+`}`), &into, nil)
	}
	return into.V, err
}

type (
	Inner struct {
		Shadowed, Promoted int
		Won                bool `json:"Tie"`
	}
	Behind struct {
		Tie  string
		Deep uint16 `json:"deep,omitempty"`
	}
	Record struct {
		Inner
		*Behind
		Shadowed string
		Named    Inner   `json:"named,omitzero"`
		Float    float64 `json:"a-b"`
		Hidden   int     `json:"-"`
		Quoted   *int64  `json:",string"`
		List     []int8  `json:",omitempty"`
		Bytes    []byte  `json:",omitempty"`
		Array    [2]float32
		Levels   map[slog.Level]slog.Level `json:",omitempty"`
		Counts   map[uint32]string         `json:",omitempty"`
	}
)

func TestAgreesWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := rapid.Make[Record]().Draw(t, "record")
		standard, err := json.Marshal(record)
		if err != nil {
			t.Skip(err)
		}
		ours, err := write(record)
		var wantTree, gotTree any
		if json.Unmarshal(standard, &wantTree) != nil || json.Unmarshal([]byte(ours), &gotTree) != nil || !reflect.DeepEqual(gotTree, wantTree) {
			t.Fatalf("wrote %s, %v; want %s", ours, err, standard)
		}
		var want Record
		if json.Unmarshal(standard, &want) != nil {
			t.Skip("a level out of range")
		}
		if got, err := read[Record](string(standard)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v, %v; want %+v", got, err, want)
		}
	})
}

type (
	stamp   struct{ time.Time }
	stamped struct {
		time.Time
		Note string
	}
	masked stamped
)

func (masked) MarshalJSON() ([]byte, error) { return []byte(`"***"`), nil }

func TestAnEmbeddedMarshalerLosesNoField(t *testing.T) {
	const want = `{"A":"0001-01-01T00:00:00Z","B":{"Time":"0001-01-01T00:00:00Z","Note":"n"},"C":"***"}`
	got, err := write(struct {
		A stamp
		B stamped
		C masked
	}{B: stamped{Note: "n"}})
	if got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

type loop struct{ Next *loop }

func TestWhatHasNoJSONIsRefused(t *testing.T) {
	type (
		left  struct{ N int }
		right struct{ N int }
	)
	cycle := new(loop)
	cycle.Next = cycle
	failure := func(_ string, err error) error { return err }
	for says, err := range map[string]error{
		"field /0: the string is not valid UTF-8": failure(write([]string{"\xff"})),
		"no RFC 3339 form":                        failure(write(time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC))),
		"deeper than the limit":                   failure(write(cycle)),
		`have the JSON name "N"`: failure(write(struct {
			left
			right
		}{left{1}, right{2}})),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// FuzzRead holds that only valid JSON is accepted, and means what it does to encoding/json.
func FuzzRead(f *testing.F) {
	f.Add(`{"Promoted":1,"deep":2,"Quoted":"3","List":[1],"Array":[0.5,1],"Levels":{"WARN":"INFO"},"Counts":{"1":"\u00e9"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := read[Record](text)
		if err != nil {
			return
		}
		var want Record
		if !json.Valid([]byte(text)) || json.Unmarshal([]byte(text), &want) == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("read %s as %+v, want %+v", text, got, want)
		}
	})
}
