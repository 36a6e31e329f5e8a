package ops

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/granary/granary/internal/ident"
)

// A Key holds the exact bytes of a grain's key. In JSON, on a terminal, in an
// argument and in a URL it has one text form, which [Key.String] makes and
// [ParseKey] reads: the key itself if that is plain, else a quoted Go string.
type Key string

// String returns the text form. It is printable UTF-8, never empty, and neither
// starts nor ends with a space.
func (k Key) String() string {
	if s := string(k); !isPlain(s) {
		return strconv.Quote(s)
	}
	return string(k)
}

func isPlain(s string) bool {
	if s == "" || s == "." || s == ".." { // a URL's path would lose these
		return false
	}
	return s[0] != '"' && s == strings.TrimSpace(s) && utf8.ValidString(s) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
}

// ParseKey reads the text form. Text that does not start with a quotation mark
// stands for its own bytes. An error matches [ErrInvalid].
func ParseKey(text string) (Key, error) {
	key, err := unquote(text)
	switch {
	case err != nil:
		return "", err
	case len(key) > ident.MaxKeyTextBytes:
		return "", invalid("the key has %d bytes; the limit is %d", len(key), ident.MaxKeyTextBytes)
	}
	return Key(key), nil
}

// unquote is [ParseKey] for text of any length.
func unquote(text string) (string, error) {
	if !strings.HasPrefix(text, `"`) {
		return text, nil
	}
	s, err := strconv.Unquote(text)
	if err != nil || !utf8.ValidString(text) { // Unquote would replace such bytes
		return "", invalid("text that starts with a quotation mark must be a quoted Go string; to mean these very characters, write %s", ident.Printable(text))
	}
	return s, nil
}

// MarshalText returns the text form.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads the text form.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKey(string(text))
	return err
}
