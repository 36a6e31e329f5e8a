package ops

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/ident"
)

// The mistakes of a caller, which choose an exit code or an HTTP status.
var (
	// ErrInvalid means that a request is malformed.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that what a request names does not exist.
	ErrNotFound = errors.New("not found")
)

// A mistake matches its class without repeating the class's words.
type mistake struct {
	error
	class error
}

func (m mistake) Unwrap() []error { return []error{m.error, m.class} }

func invalid(format string, args ...any) error {
	return mistake{fmt.Errorf(format, args...), ErrInvalid}
}

func notFound(format string, args ...any) error {
	return mistake{fmt.Errorf(format, args...), ErrNotFound}
}

// MatchName returns the known name that was meant: the same, or else the only one
// that differs in letter case or spaces alone. Its error matches [ErrNotFound] and
// lists the choices. what is a noun, such as "grain type".
func MatchName(what, given string, known []string) (string, error) {
	if slices.Contains(known, given) {
		return given, nil
	}
	bare := strings.Join(strings.Fields(strings.TrimPrefix(given, "\ufeff")), "")
	if slices.Contains(known, bare) {
		return bare, nil
	}
	near := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !strings.EqualFold(name, bare) })
	switch {
	case len(near) == 1:
		return near[0], nil
	case len(near) > 1:
		return "", notFound("there is no %s %s; these differ only in letter case: %s", what, ident.Printable(given), listNames(near))
	case len(known) == 0:
		return "", notFound("there is no %s %s, nor any other", what, ident.Printable(given))
	}
	return "", notFound("there is no %s %s; choose from: %s", what, ident.Printable(given), listNames(known))
}

func listNames(names []string) string {
	const most = 30
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, ident.Printable(name))
	}
	if len(names) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(shown, ", ")
}
