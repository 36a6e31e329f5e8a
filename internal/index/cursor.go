package index

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cursor"
	"github.com/granary/granary/internal/ident"
)

// A cursor holds the whole of the last value, since that may be gone from the store
// by the next page. For a long one it takes several parts, joined by dots.
const (
	partBytes = 4 << 10
	partsMax  = (2*ValueBytesMax+ident.MaxKeyTextBytes)/partBytes + 2
)

func partScope(scope string, i, count int) string { return fmt.Sprintf("%d/%d %s", i, count, scope) }

func encodePosition(scope string, p position) string {
	b := append(append(binary.AppendUvarint(nil, uint64(len(p.grainKey))), p.grainKey...), p.code...)
	parts := slices.Collect(slices.Chunk(b, partBytes))
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = cursor.Encode(partScope(scope, i, len(parts)), part)
	}
	return strings.Join(texts, ".")
}

// startOf checks a request for a page, and returns the first position that it may hold.
func startOf(span Span, scope, text string, limit int) (position, error) {
	if err := cursor.CheckLimit(limit); err != nil || text == "" {
		return position{code: span.From}, err
	}
	var b []byte
	texts := strings.SplitN(text, ".", partsMax)
	for i, text := range texts {
		part, err := cursor.Decode(partScope(scope, i, len(texts)), text)
		if err != nil {
			return position{}, err
		}
		b = append(b, part...)
	}
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(min(len(b)-n, ident.MaxKeyTextBytes)) {
		return position{}, cursor.ErrMalformed
	}
	last := position{code: string(b[n:][length:]), grainKey: string(b[n:][:length])}
	if span.Only {
		last.code = span.From
	}
	if last.code < span.From {
		return position{}, cursor.ErrMalformed
	}
	return position{last.code, last.grainKey + "\x00"}, nil
}
