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
	rounds    []readings
	failed    bool
}

// median reports false for a cell that is absent, lacks the reading or has failed in any round.
func (c *cell) median(of reading) (float64, bool) {
	if c == nil || c.failed {
		return 0, false
	}
	var sorted []float64
	for _, round := range c.rounds {
		if v, ok := round[of]; ok {
			sorted = append(sorted, v)
		}
	}
	if len(sorted) == 0 {
		return 0, false
	}
	slices.Sort(sorted)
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

	fmt.Fprintf(&out, "Median of %d, in windows of %v, with seed %d; %s, %s/%s, GOMAXPROCS %d.\n",
		o.rounds, o.window, o.seed, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	if o.shrink > 1 {
		fmt.Fprintf(&out, "Large numbers of grains, entries and types were divided by up to %d.\n", o.shrink)
	}
	out.WriteString("In brackets, how many times better Granary is: below 1×, it is worse.\n\n")
	var figures, costs, others [][]string
	for _, r := range rows {
		if !slices.ContainsFunc(t, func(c *cell) bool { return c.row == r }) {
			continue
		}
		name := "`" + r.name + "`"
		figureLine, costLine := []string{name}, []string{name}
		for _, of := range columns {
			c := t.at(r.name, of)
			figureLine, costLine = append(figureLine, t.figure(r, of)), append(costLine, c.describe(costReadings))
			if text := c.describe(scheduleReadings); r.arrivals != nil && text != "" {
				others = append(others, []string{name, of.name, text})
			}
		}
		figures = append(figures, append(figureLine, r.describeTarget(), t.verdict(r)))
		if r.arrivals == nil {
			costs = append(costs, costLine)
		}
		note(r.name, r.note)
	}
	header := slices.Concat([]string{"Row"}, names(columns))
	writeTable(&out, "", slices.Concat(header, []string{"Target", "Holds"}), figures)
	writeTable(&out, costsCaption, header, costs)
	writeTable(&out, scheduleCaption, []string{"Row", "Runtime", "Readings"}, others)
	return out.String() + notes.String()
}

const (
	costsCaption = "The p99 comes from a second pass, a quarter of a window long, and includes reading the clock. " +
		"Allocations are for one call, in both processes, with the harness's own.\n\n"
	scheduleCaption = "Calls arrive at random, on a grid of 100 µs. " +
		"Their times count from the schedule, so they include the pacer's lag.\n\n"
)

func writeTable(out *strings.Builder, caption string, header []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	out.WriteString(caption)
	for _, cells := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, lines) {
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
	out.WriteString("\n")
}

// describe gives the medians of those of the readings that the cell has.
func (c *cell) describe(shown []shownReading) string {
	var parts []string
	for _, s := range shown {
		if v, ok := c.median(s.reading); ok {
			parts = append(parts, string(s.reading)+" "+s.format(v))
		}
	}
	return strings.Join(parts, ", ")
}

func (t table) figure(r *row, of *contender) string {
	c := t.at(r.name, of)
	if c == nil {
		return ""
	}
	theirs, ok := c.median(figure)
	if !ok {
		return "**failed**"
	}
	ours, ok := t.at(r.name, granarySilos).median(figure)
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
	got, ok := t.at(r.name, granarySilos).median(figure)
	if !ok || r.target.factor == 0 {
		return ""
	}
	var factor string
	if r.target.of != nil {
		reference, ok := t.at(r.referenceRow(), r.target.of).median(figure)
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
