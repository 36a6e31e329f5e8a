package granary

import (
	"fmt"

	"github.com/granary/granary/internal/fault"
)

// A failure raised by the runtime matches, by errors.Is, exactly one of these two
// outcomes, and also its cause.
var (
	// ErrNotRun means that the call did not run and never will, so it is safe to
	// repeat. It speaks of the call just made: it is removed from any error that a
	// method returns, since that method did run.
	ErrNotRun = fault.ErrNotRun
	// ErrUnknownOutcome means that the call may have run, wholly or in part, and
	// may still be running. Repeat it only if that is harmless.
	ErrUnknownOutcome = fault.ErrUnknownOutcome
)

// Causes of failure, beside context.Canceled and context.DeadlineExceeded.
var (
	// ErrDeadlock means that the call would have waited for itself. Its message
	// names the cycle.
	ErrDeadlock = fault.ErrDeadlock
	// ErrOverloaded means that a limit was reached. Its message names the limit.
	ErrOverloaded = fault.ErrOverloaded
	// ErrConflict means that a state was changed in the store since it was read.
	ErrConflict = fault.ErrConflict
	// ErrPanic means that the grain's code panicked. Its silo logs the stack.
	ErrPanic = fault.ErrPanic
	// ErrStopped means that the caller's silo has stopped or its client is closed,
	// or that the last silo that hosts the grain is stopping.
	ErrStopped = fault.ErrStopped
)

// RegisterError lets errors.Is find a sentinel error in what a grain returns. The
// exported errors of a grain's own package need no registration. Register others
// on every silo under the same name, such as "database/sql.ErrNoRows". It panics if
// the error is nil, or the name is empty or another's.
func RegisterError(name string, sentinel error) {
	fault.RegisterValue(name, sentinel)
	if err := fault.CheckValue(name, sentinel); err != nil {
		panic(fmt.Errorf("granary: RegisterError %q: %w", name, err))
	}
}

// RegisterErrorType is like [RegisterError], for errors.As and the error type E. It
// also panics if E cannot be carried.
func RegisterErrorType[E error](name string) {
	fault.RegisterType[E](name)
	if err := fault.CheckType[E](name); err != nil {
		panic(fmt.Errorf("granary: RegisterErrorType %q: %w", name, err))
	}
}
