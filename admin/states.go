package admin

import (
	"context"
	"net/url"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
)

// How much of a state's JSON is shown in a listing, and on its grain's page.
const previewBytes, shownBytes = 160, 256 << 10

// A state has its value as JSON text in a string, since a browser would round
// 64-bit integers and reorder names if it parsed that.
type state struct {
	ops.State
	JSON string `json:"json"`
	// Cut says that JSON is only the start.
	Cut bool `json:"cut,omitempty"`
}

func (a api) states(ctx context.Context, p url.Values) (granary.Page[state], error) {
	page, err := a.cluster.States(ctx, p.Get("type"), p.Get("cursor"), pageSize)
	return showStates(page, func(json string) string { return json }, previewBytes), err
}

func (a api) grainStates(ctx context.Context, id granary.GrainID, p url.Values) (granary.Page[state], error) {
	page, err := a.cluster.GrainStates(ctx, id, p.Get("cursor"), pageSize)
	return showStates(page, indent, shownBytes), err
}

func showStates(page granary.Page[ops.State], layout func(string) string, most int) granary.Page[state] {
	shown := granary.Page[state]{Next: page.Next, Limit: page.Limit, Content: []state{}}
	for _, s := range page.Content {
		text := layout(string(s.Value[:min(len(s.Value), most+1)]))
		s.Value = nil
		shown.Content = append(shown.Content, state{s, strings.ToValidUTF8(text[:min(len(text), most)], ""), len(text) > most})
	}
	return shown
}

// indent lays out compact JSON, or its start, and stops once past shownBytes.
// json.Indent needs the whole value, which deep nesting would blow up many times over.
func indent(json string) string {
	var out strings.Builder
	depth, quoted, escaped := 0, false, false
	newLine := func() { out.WriteString("\n" + strings.Repeat("  ", max(depth, 0))) }
	for i := 0; i < len(json) && out.Len() <= shownBytes; i++ {
		c := json[i]
		if quoted || c == '"' {
			out.WriteByte(c)
			quoted, escaped = quoted != (c == '"' && !escaped), c == '\\' && !escaped
			continue
		}
		switch {
		case strings.HasPrefix(json[i:], "{}") || strings.HasPrefix(json[i:], "[]"):
			out.WriteString(json[i : i+2])
			i++
		case c == '{' || c == '[':
			depth++
			fallthrough
		case c == ',':
			out.WriteByte(c)
			newLine()
		case c == '}' || c == ']':
			depth--
			newLine()
			out.WriteByte(c)
		case c == ':':
			out.WriteString(": ")
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}
