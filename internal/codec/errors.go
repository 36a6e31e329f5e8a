package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

var (
	errTooDeep      = fmt.Errorf("the value holds a cycle, or is nested deeper than the limit of %d levels", MaxDepth)
	errTruncated    = errors.New("the data is truncated")
	errDuplicateKey = errors.New("two keys of the map are equal once carried")
)

// tooLarge reports a value that passed MaxBytes at the given depth.
func tooLarge(depth int) error {
	const suspicious = 8
	cycle := ""
	if depth > suspicious {
		cycle = "holds a cycle, or "
	}
	return fmt.Errorf("the value %sis larger than the limit of %d bytes (%d MiB)", cycle, MaxBytes, MaxBytes>>20)
}

// misread explains why the item that starts b could not be read as an n.
func misread(n *node, b []byte) error {
	if _, err := skip(b); err != nil {
		return err
	}
	return fmt.Errorf("found %v, which cannot be read as %v", msgp.NextType(b), n.typ)
}

// A pathError says where in a value or type a failure lies. The path is
// gathered while the failure unwinds, so success pays nothing for it.
type pathError struct {
	steps []string // innermost first
	err   error
}

// at prepends step to the path of err, if there is one.
func at(step string, err error) error {
	if err == nil {
		return nil
	}
	return prepend(step, err)
}

func prepend(step string, err error) error {
	e, ok := err.(*pathError) //nolint:errorlint // a wrapped path belongs to another value
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, step)
	return e
}

func atIndex(i int, err error) error { return at("["+strconv.Itoa(i)+"]", err) }

func atKey(key reflect.Value, err error) error {
	switch {
	case key.Kind() == reflect.String:
		return at("["+ident.Printable(key.String())+"]", err)
	case key.CanInt():
		return at("["+strconv.FormatInt(key.Int(), 10)+"]", err)
	case key.CanUint():
		return at("["+strconv.FormatUint(key.Uint(), 10)+"]", err)
	}
	return at("[…]", err)
}

func (e *pathError) Error() string {
	const ends = 8
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 2*ends {
		steps = slices.Replace(steps, ends, len(steps)-ends, "…")
	}
	path := strings.TrimPrefix(strings.Join(steps, ""), ".")
	if path == "" {
		return e.err.Error()
	}
	return path + ": " + e.err.Error()
}

func (e *pathError) Unwrap() error { return e.err }
