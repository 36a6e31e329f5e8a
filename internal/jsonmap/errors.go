package jsonmap

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/granary/granary/internal/ident"
)

// An Error says what is wrong with which part of some JSON.
type Error struct {
	// Field is a JSON pointer, which is empty for the whole.
	Field string
	// Problem may be shown to any caller.
	Problem string
	// Cause is for the operator's eyes only, and may be nil.
	Cause error
}

// Message is the error's text without its cause.
func (e *Error) Message() string {
	if e.Field == "" {
		return e.Problem
	}
	return "field " + ident.Printable(e.Field) + ": " + e.Problem
}

func (e *Error) Error() string {
	if e.Cause == nil {
		return e.Message()
	}
	return e.Message() + ": " + e.Cause.Error()
}

func (n *node) unknownField(name string) error {
	names := make([]string, len(n.fields))
	for i, f := range n.fields {
		if names[i] = f.name; strings.EqualFold(f.name, strings.TrimSpace(name)) {
			return fmt.Errorf("there is no such field; did you mean %q?", f.name)
		}
	}
	if len(names) == 0 {
		return errors.New("there is no such field, and none is expected")
	}
	return fmt.Errorf("there is no such field; choose from %s", strings.Join(names, ", "))
}

// missingField reports a required field that is not among those given. Only
// parameters are required, so it is at the top.
func (n *node) missingField(given []int) error {
	for i := range n.fields {
		if f := &n.fields[i]; f.required && !slices.Contains(given, i) {
			return &Error{Field: "/" + f.name, Problem: "it is missing; want " + f.wanted()}
		}
	}
	return nil
}

var tokenNames = map[jsontext.Kind]string{
	'n': "null", 't': "true", 'f': "false", '"': "a string", '0': "a number", '{': "an object", '[': "an array",
	']': "the end of the array",
}

// token returns the kind of token that starts a value, 't' for a boolean.
func (n *node) token() jsontext.Kind {
	switch {
	case n.quoted:
		return '"'
	case n.kind == kindBool:
		return 't'
	case n.kind <= kindFloat:
		return '0'
	case n.kind == kindList, n.kind == kindPairs:
		return '['
	case n.kind == kindMap, n.kind == kindStruct:
		return '{'
	}
	return '"'
}

const wantedTime = `a time such as "2030-01-31T09:30:00Z"`

// wanted describes the type's values to someone who sent another.
func (n *node) wanted() (what string) {
	switch n.kind {
	case kindBool:
		what = "true or false"
	case kindInt, kindUint:
		what = fmt.Sprintf("a whole number in plain digits that fits %v", n.typ.Kind())
	case kindFloat:
		what = fmt.Sprintf("a number that fits %v", n.typ.Kind())
	case kindComplex:
		what = `a complex number such as "1+2i"`
	case kindBytes:
		if what = "base64 in a string"; n.typ.Kind() == reflect.Array {
			what = fmt.Sprintf("%d bytes as %s", n.typ.Len(), what)
		}
	case kindTime:
		what = wantedTime
	case kindDuration:
		what = `a duration such as "1m30s"`
	case kindURL:
		what = "a URL in a string"
	case kindOwnJSON:
		what = "a value"
	case kindRef:
		what = "the key of a " + n.grainType + " in a string"
	case kindImmutable, kindPointer:
		what = n.elem.wanted()
	case kindPairs:
		what = "an array of [key, value] pairs"
	default:
		what = tokenNames[n.token()]
	}
	if n.quoted {
		return what + ", in a string"
	}
	return what
}
