package admin

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

func TestIndentAgreesWithPackageJSON(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune(`"\{}[],:é `)))
	values := rapid.MapOfN(text, rapid.SliceOfN(rapid.OneOf(text.AsAny(), rapid.Int64().AsAny(), rapid.Just(struct{}{}).AsAny()), 0, 3), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		compact, err := json.Marshal(values.Draw(t, "value"))
		var want bytes.Buffer
		if err != nil || json.Indent(&want, compact, "", "  ") != nil {
			t.Fatal(err)
		}
		if got := indent(string(compact)); got != want.String() {
			t.Fatalf("got\n%s\nwant\n%s", got, &want)
		}
	})
}

func TestLargeStatesAreCut(t *testing.T) {
	for _, value := range []string{`"` + strings.Repeat("é", shownBytes) + `"`, strings.Repeat("[", 5000) + strings.Repeat("]", 5000)} {
		got := showStates(granary.Page[ops.State]{Content: []ops.State{{Value: []byte(value)}}}, indent, shownBytes).Content[0]
		if !got.Cut || len(got.JSON) > shownBytes || !utf8.ValidString(got.JSON) || got.Value != nil {
			t.Errorf("%.9s… shows as %d bytes, cut: %v", value, len(got.JSON), got.Cut)
		}
	}
}
