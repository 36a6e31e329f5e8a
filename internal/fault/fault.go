// Package fault says what a failure means for its caller, and carries errors
// from callee to caller with their identity intact.
package fault

import (
	"errors"
	"fmt"
	"strings"
)

// The two outcomes. A failure raised by the runtime matches exactly one.
var (
	ErrNotRun         = errors.New("not run")
	ErrUnknownOutcome = errors.New("outcome unknown")
)

// Causes, which a failure matches beside its outcome.
var (
	ErrDeadlock   = errors.New("deadlock")
	ErrOverloaded = errors.New("overloaded")
	ErrConflict   = errors.New("write conflict")
	ErrPanic      = errors.New("panic")
	ErrStopped    = errors.New("silo stopped")
)

// NotRun formats a failure that is safe to repeat. It matches ErrNotRun and
// whatever %w wraps, but never ErrUnknownOutcome.
func NotRun(format string, args ...any) error {
	return &verdict{ErrNotRun, fmt.Errorf(format, args...)}
}

// Unknown formats a failure of something that may have run. It matches
// ErrUnknownOutcome and whatever %w wraps, but never ErrNotRun.
func Unknown(format string, args ...any) error {
	return &verdict{ErrUnknownOutcome, fmt.Errorf(format, args...)}
}

// verdict has no Unwrap, so that it can hide the outcome of its cause, which
// speaks of some other operation.
type verdict struct{ outcome, cause error }

// Error states one outcome, in place of any that the cause ends with.
func (v *verdict) Error() string {
	text := v.cause.Error()
	text = strings.TrimSuffix(text, ranMark)
	for _, outcome := range [...]error{ErrNotRun, ErrUnknownOutcome} {
		text = strings.TrimSuffix(text, " ("+outcome.Error()+")")
	}
	return text + " (" + v.outcome.Error() + ")"
}

func (v *verdict) Is(target error) bool {
	if target == ErrNotRun || target == ErrUnknownOutcome {
		return target == v.outcome
	}
	return errors.Is(v.cause, target)
}

func (v *verdict) As(target any) bool { return errors.As(v.cause, target) }

// Ran returns err without its claim to ErrNotRun, for the failure of something
// of which a part did run.
func Ran(err error) error {
	if !errors.Is(err, ErrNotRun) {
		return err
	}
	return &ran{err}
}

const ranMark = " (within a call that did run)"

// ranText rewords a failure that is passed on, which a person would otherwise take
// for leave to repeat the outer call.
func ranText(text string) string {
	if text == ErrNotRun.Error() || strings.HasSuffix(text, ": "+ErrNotRun.Error()) {
		return text + ranMark
	}
	return strings.ReplaceAll(text, " ("+ErrNotRun.Error()+")", ranMark)
}

type ran struct{ cause error }

func (r *ran) Error() string { return ranText(r.cause.Error()) }

func (r *ran) Is(target error) bool {
	return target != ErrNotRun && errors.Is(r.cause, target)
}

func (r *ran) As(target any) bool { return errors.As(r.cause, target) }
