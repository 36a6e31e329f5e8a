package fault_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/granary/granary/internal/fault"
)

var (
	errFunds        = errors.New("insufficient funds")
	errBusy         = fmt.Errorf("busy: %w", fault.ErrNotRun)
	errUnregistered = errors.New("unregistered")
)

type opError struct {
	Op    string
	Args  []int
	Err   error
	tries int
}

func (e *opError) Error() string { return fmt.Sprintf("%s after %d tries: %v", e.Op, e.tries, e.Err) }
func (e *opError) Unwrap() error { return e.Err }

type codeError struct{ Code int }

func (e codeError) Error() string { return fmt.Sprint("code ", e.Code) }

// Is makes some codes claim to be what they do not wrap.
func (e codeError) Is(target error) bool {
	return e.Code == 404 && target == fs.ErrNotExist || e.Code == 503 && target == fault.ErrNotRun
}

type batchError struct{ Errs []error }

func (e batchError) Error() string   { return fmt.Sprint(len(e.Errs), " failed") }
func (e batchError) Unwrap() []error { return e.Errs }

type channelError struct {
	Done chan int
	Err  error
}

func (e *channelError) Error() string { return "holds a channel" }
func (e *channelError) Unwrap() error { return e.Err }

// disguisedError is a codeError only through its As method.
type disguisedError struct{}

func (disguisedError) Error() string { return "disguised" }
func (disguisedError) As(target any) bool {
	code, ok := target.(*codeError)
	if ok {
		code.Code = 7
	}
	return ok
}

type panickyError struct{}

func (panickyError) Error() string { panic("Error") }
func (panickyError) Unwrap() error { panic("Unwrap") }
func (panickyError) Is(error) bool { panic("Is") }
func (panickyError) As(any) bool   { panic("As") }

type ringError struct{ Err error }

func (*ringError) Error() string   { return "ring" }
func (e *ringError) Unwrap() error { return e.Err }

func init() {
	fault.RegisterValue("bank.ErrFunds", errFunds)
	fault.RegisterValue("bank.ErrFunds", errFunds)
	fault.RegisterValue("bank.ErrBusy", errBusy)
	fault.RegisterValue("bank.ErrAlias", fault.ErrNotRun)
	fault.RegisterValue("bank.ErrNil", nil)
	fault.RegisterValue("bank.ErrUncomparable", batchError{})
	fault.RegisterType[*opError]("bank.OpError")
	fault.RegisterType[codeError]("bank.CodeError")
	fault.RegisterType[*codeError]("bank.CodeError")
	fault.RegisterType[batchError]("bank.BatchError")
	fault.RegisterType[*channelError]("bank.ChannelError")
	fault.RegisterType[*ringError]("bank.RingError")
}

// returned delivers err by the wire, and checks that the local path agrees.
func returned(t *testing.T, err error) error {
	t.Helper()
	got := fault.Read(fault.Append(nil, err, true), nil)
	if local := fault.Returned(err, nil); !reflect.DeepEqual(local, got) {
		t.Fatalf("a local caller gets %#v, a remote one %#v", local, got)
	}
	return got
}

func TestIs(t *testing.T) {
	_, missing := os.Open(t.TempDir() + "/missing")
	long := errFunds
	for range 2000 {
		long = &channelError{Err: long}
	}
	targets := []error{
		errFunds, errBusy, io.EOF, fs.ErrNotExist, context.DeadlineExceeded, codeError{2},
		fault.ErrNotRun, fault.ErrUnknownOutcome, fault.ErrOverloaded,
	}
	for name, err := range map[string]error{
		"plain":                errUnregistered,
		"sentinel":             errFunds,
		"outcome":              fault.ErrNotRun,
		"sentinel with chain":  errBusy,
		"wrapped":              fmt.Errorf("a: %w, %w", errFunds, context.DeadlineExceeded),
		"joined":               errors.Join(codeError{1}, io.EOF, codeError{2}),
		"long chain":           long,
		"system":               missing,
		"not run":              fault.NotRun("full: %w", fault.ErrOverloaded),
		"hidden not run":       fault.Unknown("a: %w", &opError{Err: fault.NotRun("b: %w", io.EOF)}),
		"hidden unknown":       fault.NotRun("a: %w", &opError{Err: fault.Unknown("b")}),
		"ran":                  fault.Ran(fault.NotRun("a: %w, %w", errBusy, codeError{2})),
		"field":                &opError{Err: fault.NotRun("b: %w", errFunds)},
		"fields":               batchError{[]error{nil, errBusy, codeError{2}}},
		"Is method":            codeError{404},
		"Is method of outcome": codeError{503},
		"channel":              &channelError{make(chan int), errFunds},
	} {
		t.Run(name, func(t *testing.T) {
			raised := fault.Read(fault.Append([]byte("head"), err, false)[4:], nil)
			forwarded := fault.Read(fault.Append(nil, raised, false), nil)
			for i, got := range []error{raised, forwarded, returned(t, err), returned(t, raised)} {
				text := err.Error()
				if i >= 2 && strings.Contains(text, "not run") {
					text = strings.TrimSuffix(text, " (not run)")
					text = strings.TrimSuffix(text, " (within a call that did run)") + " (within a call that did run)"
				}
				if got.Error() != text {
					t.Errorf("delivery %d says %q, want %q", i, got, text)
				}
				for _, target := range targets {
					stripped := i >= 2 && target == fault.ErrNotRun //nolint:errorlint // identity is meant
					if want := errors.Is(err, target) && !stripped; errors.Is(got, target) != want {
						t.Errorf("delivery %d: matching %q should be %v", i, target, want)
					}
				}
			}
		})
	}
}

func TestArrivesAsItself(t *testing.T) {
	for _, err := range []error{nil, errFunds, io.EOF, context.Canceled, codeError{1}} {
		if got := returned(t, err); got != err { //nolint:errorlint // identity is meant
			t.Errorf("got %#v, want %#v", got, err)
		}
	}
	for _, err := range []error{
		&codeError{1},
		&opError{"pay", []int{1}, &opError{Op: "debit", Err: errFunds}, 3},
		batchError{[]error{codeError{1}, nil, io.EOF}},
	} {
		if got := returned(t, err); !reflect.DeepEqual(got, err) {
			t.Errorf("got %#v, want %#v", got, err)
		}
	}
}

func TestAs(t *testing.T) {
	sent := &opError{Op: "outer", Args: []int{1}, Err: fmt.Errorf("via: %w", disguisedError{})}
	many := []error{fault.Unknown("a: %w", sent), &opError{Op: "later"}}
	for range 100 {
		many = append(many, codeError{8})
	}
	got := returned(t, errors.Join(append(many, batchError{}, &channelError{})...))

	op, _ := errors.AsType[*opError](got)
	if op == nil || op.Error() != sent.Error() || &op.Args[0] == &sent.Args[0] {
		t.Fatalf("got %#v, want a copy of %#v", op, sent)
	}
	for _, err := range []error{got, op.Err} {
		if code, _ := errors.AsType[codeError](err); code.Code != 7 {
			t.Errorf("got code %d, want 7", code.Code)
		}
	}
	if _, ok := errors.AsType[batchError](got); !ok {
		t.Error("the first error of its type was crowded out")
	}
	if _, ok := errors.AsType[*channelError](got); !ok {
		t.Error("an error with a channel lost its type")
	}
}

type fieldError struct {
	Field  string
	Value  any
	Format func() string
}

func (e *fieldError) Error() string {
	if e.Field == "" {
		return e.Format()
	}
	return fmt.Sprint(e.Field, " is ", e.Value)
}

func TestUncarriableFieldsArriveAsZero(t *testing.T) {
	fault.RegisterType[*fieldError]("bank.FieldError")
	for sent, want := range map[*fieldError]*fieldError{
		{Field: "age"}:            {Field: "age"},
		{Field: "age", Value: -1}: {Field: "age"},
		{Format: func() string { return "needs its function" }}: nil,
	} {
		got := returned(t, sent)
		if typed, _ := errors.AsType[*fieldError](got); !reflect.DeepEqual(typed, want) || got.Error() != sent.Error() {
			t.Errorf("%q arrived as %q, holding %#v", sent, got, typed)
		}
	}
}

func TestUnrulyErrors(t *testing.T) {
	ring := &ringError{}
	ring.Err = errors.Join(ring, ring)
	for want, err := range map[string]error{
		"Error method panicked":     panickyError{},
		"a nil *fault_test.opError": (*opError)(nil),
		"ring":                      ring,
		"ééé…":                      errors.New("x" + strings.Repeat("é", 1<<20)),
		"big after":                 &opError{Op: "big", Args: make([]int, 2<<20)},
		"100000 failed":             batchError{make([]error, 100_000)},
	} {
		got := returned(t, err)
		if text := got.Error(); !strings.Contains(text, want) || !utf8.ValidString(text) || errors.Is(got, fault.ErrNotRun) {
			t.Errorf("got %.80q, want %q", got, want)
		}
		if size := len(fault.Append(nil, err, true)); size > 128<<10 {
			t.Errorf("%q takes %d bytes", want, size)
		}
	}
}

func TestUnknownNamesLeaveText(t *testing.T) {
	for _, err := range []error{errFunds, &opError{Err: errFunds}} {
		b := strings.ReplaceAll(string(fault.Append(nil, err, true)), "bank.", "shop.")
		got := fault.Read([]byte(b), nil)
		if _, typed := errors.AsType[*opError](got); typed || errors.Is(got, errFunds) || got.Error() != err.Error() {
			t.Errorf("got %#v, want the text of %q alone", got, err)
		}
	}
}

func TestMalformedIsUnknownOutcome(t *testing.T) {
	b := fault.Append(nil, fault.NotRun("a"), false)
	for n := range b {
		if got := fault.Read(b[:n], nil); !errors.Is(got, fault.ErrUnknownOutcome) || errors.Is(got, fault.ErrNotRun) {
			t.Fatalf("%d bytes gave %v", n, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(fault.Append(nil, errFunds, true))
	f.Add(fault.Append(nil, codeError{503}, false))
	f.Add(fault.Append(nil, fault.NotRun("%w", &opError{"a", []int{1}, batchError{[]error{errBusy}}, 1}), false))
	f.Fuzz(func(t *testing.T, b []byte) {
		if got := returned(t, fault.Read(b, nil)); errors.Is(got, fault.ErrNotRun) {
			t.Fatalf("a returned error matches ErrNotRun: %#v", got)
		}
	})
}
