package generate

import (
	"cmp"
	"fmt"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// A mistake is something in the user's source that stops generation.
type mistake struct {
	pos  token.Position
	text string
}

type mistakes []mistake

func (ms *mistakes) add(pos token.Position, format string, args ...any) {
	*ms = append(*ms, mistake{pos, fmt.Sprintf(format, args...)})
}

// print writes each distinct mistake once, in source order.
func (ms mistakes) print(w io.Writer) {
	order := func(a, b mistake) int {
		return cmp.Or(
			cmp.Compare(a.pos.Filename, b.pos.Filename),
			cmp.Compare(a.pos.Line, b.pos.Line),
			cmp.Compare(a.pos.Column, b.pos.Column),
			cmp.Compare(a.text, b.text),
		)
	}
	slices.SortFunc(ms, order)
	for _, m := range slices.CompactFunc(ms, func(a, b mistake) bool { return order(a, b) == 0 }) {
		fmt.Fprintf(w, "%s: %s\n", shorten(m.pos), m.text)
	}
}

// shorten makes pos relative to the current directory, if it lies beneath.
func shorten(pos token.Position) token.Position {
	if dir, err := os.Getwd(); err == nil {
		if rel, err := filepath.Rel(dir, pos.Filename); err == nil && filepath.IsLocal(rel) {
			pos.Filename = rel
		}
	}
	return pos
}
