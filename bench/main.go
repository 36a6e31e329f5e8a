// Bench measures Granary beside other Go runtimes and beside the least that
// this machine needs for the same work, and prints Markdown tables.
//
//	go run . -rounds 1                      every row
//	go run . targets                        a group of rows; -h lists them
//	go run . -with granary,floor local-seq  one row, two runtimes
//	go run . soak -for 10m                  look for leaks under churn
//
// Each figure comes from a fresh process. Rows are listed in rows_*.go, and each
// runtime has a file of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	exitIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// options are what the command line asks for.
type options struct {
	rows       []*row
	contenders []*contender
	window     time.Duration
	rounds     int
	shrink     int
	profile    string
	seed       uint64
	soak       time.Duration // zero unless a soak was asked for
}

const defaultWindow = 400 * time.Millisecond

// run fails if a measurement does, but not if a target is missed.
func run(ctx context.Context, args []string, out, progress io.Writer) error {
	o, err := parse(args, progress)
	if err != nil {
		return err
	}
	if o.soak > 0 {
		return soak(ctx, o.soak, o.seed, out)
	}
	cells := table(o.plan())
	if len(cells) == 0 {
		return errors.New("none of these runtimes runs any of these rows")
	}
	if o.profile != "" {
		if err := os.MkdirAll(o.profile, 0o755); err != nil {
			return err
		}
	}
	// Each structure is filled once at each size, and every row leaves it at that size.
	filled, err := os.MkdirTemp("", "granary-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(filled)
	// Rounds are outermost, so that a slow minute falls on every runtime alike.
	var failures []error
	for round := 1; round <= o.rounds; round++ {
		for _, c := range cells {
			if c.failed {
				continue
			}
			name := c.row.name + " on " + c.contender.name
			j := job{
				Row: c.row.name, Contender: c.contender.name,
				Window: o.window, Round: round, Profile: o.profile, Shrink: o.shrink, Seed: o.seed,
			}
			if c.row.entries > 0 && c.row.backend == nil && c.row.operation.on.fill != nil {
				j.Dir = filepath.Join(filled, fmt.Sprint(c.row.operation.on.name, c.row.entries))
			}
			if of := c.row.pacedBy(); of != nil {
				var ok bool
				if j.Peak, ok = cells.at(peakRow, of).median(figure); !ok {
					c.failed = true // the failure of that cell is reported
					continue
				}
			}
			began := time.Now()
			measured, err := j.run(ctx, c.row)
			for try := 0; try < c.contender.retries && err != nil && ctx.Err() == nil; try++ {
				fmt.Fprintf(progress, "repeating %s: %v\n", name, err)
				measured, err = j.run(ctx, c.row)
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				c.failed = true
				fmt.Fprintf(progress, "%d/%d %s failed\n", round, o.rounds, name)
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
				continue
			}
			c.rounds = append(c.rounds, measured)
			fmt.Fprintf(progress, "%d/%d %s: %s (%.1f s)\n",
				round, o.rounds, name, c.row.metric.format(measured[figure]), time.Since(began).Seconds())
		}
	}
	_, err = io.WriteString(out, report(o, cells))
	return errors.Join(append(failures, err)...)
}

func parse(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Usage = func() {
		fmt.Fprintf(usage, "Usage: go run . [flags] [group or row ...]\n       go run . soak [-for duration]\nGroups: %s\nRows: %s\n",
			strings.Join(slices.Sorted(maps.Keys(groups)), " "), strings.Join(names(rows), " "))
		flags.PrintDefaults()
	}
	with := flags.String("with", strings.Join(names(contenders), ","), "the `runtimes` to measure")
	flags.DurationVar(&o.window, "window", defaultWindow, "how long one measurement lasts")
	flags.IntVar(&o.rounds, "rounds", 3, "how many measurements each median is taken from")
	flags.IntVar(&o.shrink, "shrink", 1, "divide large numbers of grains, entries and types by this, for a quick trial")
	flags.StringVar(&o.profile, "profile", "", "write a CPU profile of each process to this `directory`")
	flags.Uint64Var(&o.seed, "seed", 1, "the seed of varied keys, contents and arrival times")
	soakFor := flags.Duration("for", 10*time.Minute, "how long soak lasts")

	// Flags may follow row names.
	var rowNames []string
	for {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		if flags.NArg() == 0 {
			break
		}
		if group, ok := groups[flags.Arg(0)]; ok {
			rowNames = append(rowNames, names(group)...)
		} else {
			rowNames = append(rowNames, flags.Arg(0))
		}
		args = flags.Args()[1:]
	}
	if o.window <= 0 || o.rounds <= 0 || o.shrink <= 0 || *soakFor <= 0 {
		return o, errors.New("-window, -rounds, -shrink and -for must be above zero")
	}
	if slices.Contains(rowNames, "soak") {
		if len(rowNames) > 1 {
			return o, errors.New("soak runs alone: name no row or group beside it")
		}
		o.soak = *soakFor
		return o, nil
	}
	if len(rowNames) == 0 {
		rowNames = names(rows)
	}
	if o.rows, err = choose(rows, rowNames...); err != nil {
		return o, err
	}
	o.contenders, err = choose(contenders, strings.Split(*with, ",")...)
	return o, err
}

// plan lists the cells that were asked for, and those that their targets and rates refer to.
func (o options) plan() (cells []*cell) {
	for _, r := range rows {
		for _, c := range contenders {
			refersHere := func(asked *row) bool {
				return asked.target.of == c && asked.referenceRow() == r.name
			}
			asked := slices.Contains(o.rows, r) && r.runsOn(c)
			needed := slices.Contains(o.contenders, granarySilos) && slices.ContainsFunc(o.rows, refersHere)
			paces := r.name == peakRow && slices.ContainsFunc(o.rows, func(asked *row) bool { return asked.pacedBy() == c })
			if paces || (asked || needed) && slices.Contains(o.contenders, c) {
				cells = append(cells, &cell{row: r, contender: c})
			}
		}
	}
	return cells
}

// choose returns the members of all that have the wanted names, in all's order.
func choose[T fmt.Stringer](all []T, wanted ...string) ([]T, error) {
	known := names(all)
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !slices.Contains(wanted, v.String()) }), nil
}

func names[T fmt.Stringer](all []T) (names []string) {
	for _, v := range all {
		names = append(names, v.String())
	}
	return names
}
