package codec_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/google/uuid"
)

func TestZeroThatItsUnmarshalerRejectsIsCarried(t *testing.T) {
	cases{
		"in a call":        arrives([]uuid.NullUUID{{}, {UUID: uuid.UUID{1}, Valid: true}}),
		"behind a pointer": arrives([]*uuid.NullUUID{nil, {}}),
		"as a key":         arrives(map[uuid.NullUUID]int{{}: 1}),
		"in state": func(t *testing.T) {
			_, _, err := plan[box[uuid.NullUUID]](t).AppendStored(nil, new(box[uuid.NullUUID]), nil)
			check(t, err)
		},
	}.run(t)
}

// folded has distinct encodings that decode alike.
type folded string

func (f folded) MarshalText() ([]byte, error) { return []byte(f), nil }

func (f *folded) UnmarshalText(text []byte) error {
	*f = folded(strings.ToLower(string(text)))
	return nil
}

func notStored[T any](v T, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		b, _, err := plan[T](t).AppendStored([]byte("kept"), &v, nil)
		wantError(t, err, parts...)
		equal(t, string(b), "kept")
	}
}

func TestUnreadableStateIsNotStored(t *testing.T) {
	cases{
		"rejected output": notStored(box[mood]{failsOnRead}, "loaded again", ".V: unmarshaling"),
		"null with an ID": notStored(box[uuid.NullUUID]{uuid.NullUUID{UUID: uuid.UUID{1}}}, ".V: unmarshaling"),
		"keys that merge": notStored(box[map[folded]int]{map[folded]int{"a": 1, "A": 2}}, ".V: two keys"),
	}.run(t)
}

func TestBigNumbersAreExact(t *testing.T) {
	type numbers struct {
		Float *big.Float
		Rat   *big.Rat
		Int   *big.Int
	}
	huge := new(big.Int).Lsh(big.NewInt(-7), 300)
	third := new(big.Float).SetPrec(200).SetMode(big.ToZero).Quo(big.NewFloat(1), big.NewFloat(3))
	want := numbers{third, new(big.Rat).SetFrac(big.NewInt(3), huge), huge}

	sent, err := decoded[numbers](t, encoded(t, want))
	check(t, err)
	snapshot, err := plan[numbers](t).Snapshot(&want)
	check(t, err)
	detached := want
	_, err = plan[numbers](t).Detach(&detached, callee)
	check(t, err)
	for _, got := range []numbers{sent, snapshot, detached} {
		equal(t, []int{got.Float.Cmp(third), got.Rat.Cmp(want.Rat), got.Int.Cmp(huge)}, []int{0, 0, 0})
		equal(t, got.Float.Prec(), third.Prec())
		equal(t, got.Float.Mode(), third.Mode())
	}
}
