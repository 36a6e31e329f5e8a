// Package cursor turns a position in a listing into text that a user can
// carry in a URL, and back.
//
// A cursor is the unpadded base64url form of a format byte, a 64-bit hash of
// the listing's scope, the position, and a CRC-32C of all that. The checks
// catch mistakes; they are no signature, so a position is still outside input.
package cursor

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"
)

// MaxLimit is the most items that one page may hold.
const MaxLimit = 1000

const (
	format     = 1
	headerSize = 1 + 8
	sumSize    = 4
	maxText    = 8 << 10 // twice what the longest store key needs
)

var (
	// ErrInvalid is matched by every error of Decode.
	ErrInvalid = errors.New("invalid cursor")
	// ErrMalformed means that the text is not a cursor at all.
	ErrMalformed = fmt.Errorf("%w: it is malformed; pass a page's Next unchanged, or \"\" for the first page", ErrInvalid)
	// ErrLimit is matched by the error of CheckLimit.
	ErrLimit = errors.New("invalid page limit")

	errForeign = fmt.Errorf("%w: it belongs to another collection or query", ErrInvalid)

	encoding   = base64.RawURLEncoding.Strict()
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Encode returns the cursor of a position in the listing that scope names.
func Encode(scope string, position []byte) string {
	b := make([]byte, 0, headerSize+len(position)+sumSize)
	b = append(b, format)
	b = binary.BigEndian.AppendUint64(b, xxhash.Sum64String(scope))
	b = append(b, position...)
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	return encoding.EncodeToString(b)
}

// Decode returns the position that Encode was given with the same scope.
// The empty text stands for the first page, and yields a nil position.
func Decode(scope, text string) ([]byte, error) {
	if text == "" {
		return nil, nil
	}
	if len(text) > maxText {
		return nil, ErrMalformed
	}
	b, err := encoding.DecodeString(text)
	if err != nil || len(b) < headerSize+sumSize || b[0] != format {
		return nil, ErrMalformed
	}
	body, sum := b[:len(b)-sumSize], b[len(b)-sumSize:]
	if crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(sum) {
		return nil, ErrMalformed
	}
	if binary.BigEndian.Uint64(body[1:]) != xxhash.Sum64String(scope) {
		return nil, errForeign
	}
	return body[headerSize:], nil
}

// CheckLimit returns an error unless limit is a valid page size.
func CheckLimit(limit int) error {
	if limit < 1 || limit > MaxLimit {
		return fmt.Errorf("%w: %d is not between 1 and %d", ErrLimit, limit, MaxLimit)
	}
	return nil
}
