package faults

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/granary/granary"
)

// A call is one entry of a grain's history.
type call struct {
	change       int // its ID, or 0 for a read
	began, ended int64
	result       int
	err          error
}

// checkHistory judges a grain's calls, given the changes that it holds at the end.
func checkHistory(t *testing.T, g *subject, ledger []int, runs map[int]int) {
	t.Helper()
	if len(slices.Compact(slices.Sorted(slices.Values(ledger)))) != len(ledger) {
		t.Errorf("%s holds a change twice: %v", g.name, ledger)
	}
	var operations []porcupine.Operation
	for _, c := range g.history {
		notRun, unknown := errors.Is(c.err, granary.ErrNotRun), errors.Is(c.err, granary.ErrUnknownOutcome)
		applied := slices.Contains(ledger, c.change)
		switch {
		case c.err != nil && notRun == unknown && (notRun || !errors.Is(c.err, ErrDetour)):
			t.Errorf("%s: an error has not exactly one outcome: %v", g.name, c.err)
		case runs[c.change] > 1, notRun && runs[c.change] > 0:
			t.Errorf("%s: change %d ran %d times, and returned %v", g.name, c.change, runs[c.change], c.err)
		case c.err == nil && c.change != 0 && !applied:
			t.Errorf("%s: change %d was acknowledged and lost", g.name, c.change)
		case c.err == nil:
			operations = append(operations, porcupine.Operation{Input: c, Call: c.began, Return: c.ended})
		case applied: // at any time after it was called
			operations = append(operations, porcupine.Operation{Input: c, Call: c.began, Return: math.MaxInt64})
		}
	}
	model := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, input, _ any) (bool, any) {
			n, c := state.(int), input.(call)
			if c.change != 0 {
				n = g.next(n, c.change)
			}
			return c.err != nil || c.result == n, n
		},
	}
	if !porcupine.CheckOperations(model, operations) {
		t.Errorf("the history of %s is not linearizable: %+v", g.name, g.history)
	}
}
