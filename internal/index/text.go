package index

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary/internal/ident"
)

// This file reads and writes values as text, for those who lack the Go types.

func kindNamed(name string) Kind {
	for k := Kind(reflect.Bool); k <= timeKind; k++ {
		if k.String() == name {
			return k
		}
	}
	return 0
}

// IsString reports whether the values are strings, in which every byte counts.
func (k Kind) IsString() bool { return k.is(reflect.String) }

// bits is the width of a number. Those that depend on the machine count as 64.
func (k Kind) bits() int {
	bits, err := strconv.Atoi(strings.TrimLeft(k.String(), "abcdefghijklmnopqrstuvwxyz"))
	if err != nil {
		return 64
	}
	return bits
}

// Parse returns the code of a value that is written as text.
func (k Kind) Parse(text string) (string, error) {
	if k.IsString() {
		code := k.Encode("", reflect.ValueOf(text))
		return code, k.check(code)
	}
	var (
		v    any
		err  error
		want = "a whole number in decimal that fits " + k.String()
	)
	switch bare := strings.TrimSpace(text); {
	case k.signed():
		v, err = strconv.ParseInt(bare, 10, k.bits())
	case k.unsigned():
		v, err = strconv.ParseUint(bare, 10, k.bits())
	case k.float():
		want = "a number that fits " + k.String()
		v, err = strconv.ParseFloat(bare, k.bits())
	case k == timeKind:
		want = "a date such as 2026-03-01, or a time with its zone such as 2026-03-01T09:30:00Z"
		v, err = parseTime(bare)
	default:
		want = "true or false"
		v, err = strconv.ParseBool(strings.ToLower(bare))
	}
	if err != nil {
		return "", fmt.Errorf("%s is not %s", ident.Printable(text), want)
	}
	return k.Encode("", reflect.ValueOf(v)), nil
}

// parseTime takes a date for its midnight in UTC. A time must name its zone.
func parseTime(text string) (time.Time, error) {
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t, nil
	}
	return time.Parse(time.RFC3339Nano, strings.Replace(strings.ToUpper(text), " ", "T", 1))
}

// Text returns the value under which a query found the page's i-th grain, in the
// form that [Kind.Parse] reads.
func (k Kind) Text(page Page, i int) string {
	code := page.found[i].code
	switch {
	case k.IsString():
		return decodeString(code)
	case len(code) != k.codeBytes():
		return "(damaged)"
	case k.is(reflect.Float32):
		f, _ := strconv.ParseFloat(k.format(code), 64)
		return strconv.FormatFloat(f, 'g', -1, 32)
	}
	return k.format(code)
}

// codeBytes is the length of the codes of any kind but strings.
func (k Kind) codeBytes() int {
	switch {
	case k.is(reflect.Bool):
		return 1
	case k == timeKind:
		return 12
	}
	return 8
}
