//go:build linux

package processes

import (
	"fmt"
	"strings"
	"testing"
)

// checkWrites compares the ledgers with what their writers were told. An
// acknowledged write is there once, at the position that it was given; one that
// did not run is absent; any other is there at most once.
func checkWrites(history []attempt, stored map[string][]int64) error {
	positions := map[Write][]int{}
	for key, entries := range stored {
		for i, entry := range entries {
			w := Write{key, entry}
			positions[w] = append(positions[w], i)
		}
	}
	for _, a := range history {
		at := positions[a.Write]
		delete(positions, a.Write)
		switch {
		case len(at) > 1:
			return fmt.Errorf("a write was doubled, at %v: %v", at, a)
		case a.NotRun && len(at) > 0:
			return fmt.Errorf("a write ran although its caller got ErrNotRun: %v", a)
		case a.Failure == "" && len(at) == 0:
			return fmt.Errorf("an acknowledged write was lost: %v", a)
		case a.Failure == "" && at[0] != a.Position:
			return fmt.Errorf("an acknowledged write moved to %d: %v", at[0], a)
		}
	}
	if len(positions) > 0 {
		return fmt.Errorf("nobody made these writes: %v", positions)
	}
	return nil
}

// A turn is a line of the journal.
type turn struct{ key, activation, silo, what string }

// parseJournal leaves out a line that is still being written.
func parseJournal(journal string) (turns []turn) {
	for line := range strings.Lines(journal) {
		if f := strings.Fields(line); len(f) == 4 && strings.HasSuffix(line, "\n") {
			turns = append(turns, turn{f[0], f[1], f[2], f[3]})
		}
	}
	return turns
}

// checkNoOverlap fails if an activation ran after another of its grain had.
func checkNoOverlap(turns []turn) error {
	latest := map[string]turn{}
	seen := map[string]bool{}
	for _, t := range turns {
		if before := latest[t.key]; seen[t.activation] && before.activation != t.activation {
			return fmt.Errorf("activations overlapped: %v ran after its successor's %v", t, before)
		}
		latest[t.key], seen[t.activation] = t, true
	}
	return nil
}

func TestChecksFindEveryViolation(t *testing.T) {
	write := func(o Outcome, stored ...int64) error {
		return checkWrites([]attempt{{Write: Write{"k", 7}, Outcome: o}}, map[string][]int64{"k": stored})
	}
	unknown, notRun := Outcome{Failure: "?"}, Outcome{Failure: "no", NotRun: true}
	const handOver = "k A s1 tick\nj C s1 tick\nk A s1 tick\nk B s2 OnActivate\n"
	for i, test := range []struct {
		err  error
		want string
	}{
		{write(Outcome{}, 7), "<nil>"},
		{write(unknown), "<nil>"},
		{write(unknown, 7), "<nil>"},
		{write(notRun), "<nil>"},
		{write(Outcome{}), "lost"},
		{write(Outcome{Position: 1}, 7), "moved"},
		{write(unknown, 7, 7), "doubled"},
		{write(notRun, 7), "ErrNotRun"},
		{write(Outcome{}, 7, 8), "nobody made"},
		{checkNoOverlap(parseJournal(handOver)), "<nil>"},
		{checkNoOverlap(parseJournal(handOver + "k A s1 tick\n")), "overlapped"},
	} {
		if !strings.Contains(fmt.Sprint(test.err), test.want) {
			t.Errorf("case %d: got %v, want %s", i, test.err, test.want)
		}
	}
}
