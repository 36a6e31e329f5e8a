package ops

import "github.com/granary/granary/internal/ident"

// A Key holds the exact bytes of a grain's key. In JSON, on a terminal, in an
// argument and in a URL it has one text form, which [Key.String] makes and
// [ParseKey] reads: the key itself if that is plain, else a quoted Go string.
type Key string

// String returns the text form. It is printable UTF-8, never empty, and neither
// starts nor ends with a space.
func (k Key) String() string { return ident.QuoteKey(string(k)) }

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
	s, err := ident.UnquoteKey(text)
	if err != nil {
		return "", invalid("%w", err)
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
