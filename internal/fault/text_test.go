package fault_test

import (
	"fmt"
	"testing"

	"github.com/granary/granary/internal/fault"
)

func TestTextSaysNotRunOnlyOfTheCallJustMade(t *testing.T) {
	refused := fault.NotRun("B.Do: %w", fault.ErrOverloaded)
	const passedOn = "B.Do: overloaded (within a call that did run)"
	for want, errs := range map[string][]error{
		"B.Do: overloaded (not run)": {fault.Read(fault.Append(nil, refused, false), nil), fault.NotRun("%w", fault.Returned(refused, nil))},
		passedOn:                     {fault.Ran(refused), fault.Returned(refused, nil), fault.Returned(fault.Returned(refused, nil), nil)},
		passedOn + ", in A":          {fault.Returned(fmt.Errorf("%s, in A", refused.Error()), nil)},

		"not run (within a call that did run)": {fault.Returned(fault.ErrNotRun, nil)},
	} {
		for i, err := range errs {
			if err.Error() != want {
				t.Errorf("error %d reads %q, want %q", i, err, want)
			}
		}
	}
}
