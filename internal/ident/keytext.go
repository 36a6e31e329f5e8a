package ident

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// QuoteKey returns a form of key that survives JSON, a terminal and a shell: the
// key itself if that is plain, else a quoted Go string.
func QuoteKey(key string) string {
	plain := key != "" && key != "." && key != ".." && key[0] != '"' && key == strings.TrimSpace(key) &&
		utf8.ValidString(key) && !strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsPrint(r) })
	if plain {
		return key
	}
	return strconv.Quote(key)
}

// UnquoteKey reverses [QuoteKey]. Text that does not start with a quotation mark
// stands for its own bytes.
func UnquoteKey(text string) (string, error) {
	if !strings.HasPrefix(text, `"`) {
		return text, nil
	}
	key, err := strconv.Unquote(text)
	if err != nil || !utf8.ValidString(text) { // Unquote would replace such bytes
		return "", fmt.Errorf("text that starts with a quotation mark must be a quoted Go string; to mean these very characters, write %s", Printable(text))
	}
	return key, nil
}
