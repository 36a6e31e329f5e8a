package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// A cell is one row's measurements for one contender.
type cell struct {
	row       *row
	contender *contender
	figures   []float64
	failed    bool
}

// median reports false for a cell that is absent or has failed in any round.
func (c *cell) median() (float64, bool) {
	if c == nil || c.failed {
		return 0, false
	}
	sorted := slices.Sorted(slices.Values(c.figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2, true
}

type table []*cell

func (t table) at(row string, of *contender) *cell {
	for _, c := range t {
		if c.row.name == row && c.contender == of {
			return c
		}
	}
	return nil
}

// report renders the measured rows and contenders, and their notes, as Markdown.
func report(o options, t table) string {
	var out, notes strings.Builder
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	note := func(name, text string) {
		if text != "" {
			fmt.Fprintf(&notes, "- `%s`: %s\n", name, text)
		}
	}
	columns := slices.DeleteFunc(slices.Clone(o.contenders), func(of *contender) bool {
		return !slices.ContainsFunc(t, func(c *cell) bool { return c.contender == of })
	})
	for _, c := range columns {
		note(c.name, c.note)
	}

	fmt.Fprintf(&out, "Median of %d, in windows of %v; %s, %s/%s, GOMAXPROCS %d.\n",
		o.rounds, o.window, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	if o.shrink > 1 {
		fmt.Fprintf(&out, "Collections and indexes were shrunk to 1/%d of their rows' sizes.\n", o.shrink)
	}
	out.WriteString("In brackets, how many times better Granary is: below 1×, it is worse.\n\n")
	header := slices.Concat([]string{"Row"}, names(columns), []string{"Target", "Holds"})
	line(header)
	line(slices.Repeat([]string{"---"}, len(header)))
	for _, r := range rows {
		if !slices.ContainsFunc(t, func(c *cell) bool { return c.row == r }) {
			continue
		}
		cells := []string{"`" + r.name + "`"}
		for _, c := range columns {
			cells = append(cells, t.figure(r, c))
		}
		line(append(cells, r.describeTarget(), t.verdict(r)))
		note(r.name, r.note)
	}
	return out.String() + "\n" + notes.String()
}

func (t table) figure(r *row, of *contender) string {
	c := t.at(r.name, of)
	if c == nil {
		return ""
	}
	theirs, ok := c.median()
	if !ok {
		return "**failed**"
	}
	ours, ok := t.at(r.name, granarySilos).median()
	if !ok || of == granarySilos {
		return r.metric.format(theirs)
	}
	ratio := theirs / ours
	if r.metric.higherIsBetter {
		ratio = ours / theirs
	}
	return fmt.Sprintf("%s (%s×)", r.metric.format(theirs), threeDigits(ratio))
}

func (r *row) describeTarget() string {
	bound := "≤"
	if r.metric.higherIsBetter {
		bound = "≥"
	}
	switch t := r.target; {
	case t.factor == 0:
		return ""
	case t.of == nil:
		return bound + " " + r.metric.format(t.factor)
	case t.row == "":
		return fmt.Sprintf("%s %g × %s", bound, t.factor, t.of)
	default:
		return fmt.Sprintf("%s %g × %s's `%s`", bound, t.factor, t.of, t.row)
	}
}

// verdict says whether the target holds, and gives the factor that was measured.
func (t table) verdict(r *row) string {
	got, ok := t.at(r.name, granarySilos).median()
	if !ok || r.target.factor == 0 {
		return ""
	}
	var factor string
	if r.target.of != nil {
		reference, ok := t.at(r.referenceRow(), r.target.of).median()
		if !ok {
			return ""
		}
		got /= reference
		factor = ": " + threeDigits(got) + " ×"
	}
	if got == r.target.factor || got > r.target.factor == r.metric.higherIsBetter {
		return "yes" + factor
	}
	return "**no**" + factor
}
