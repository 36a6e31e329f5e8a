package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/pause"
)

// A top takes readings of the cluster, one interval apart.
type top struct {
	*app
	interval time.Duration
	query    ops.StuckQuery
	rows     int
	once     bool
	last     ops.Reading
}

// A topReading is what one interval showed.
type topReading struct {
	Activity ops.Activity `json:"activity"`
	Stuck    ops.Stuck    `json:"stuck"`
}

func (a *app) topCommand() *cobra.Command {
	t := &top{app: a}
	cmd := &cobra.Command{
		Use: "top", Short: "Show the busiest methods, and the hottest and the stuck grains",
		Long: `Show the busiest methods, and the hottest and the stuck grains.
In a terminal it refreshes until interrupted. Otherwise it prints one reading.`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withSession(t.run),
	}
	f := cmd.Flags()
	f.DurationVar(&t.interval, "interval", time.Second, "how long each reading counts calls, from 100ms to 30s")
	f.DurationVar(&t.query.OlderThan, "older-than", ops.DefaultOlderThan, "how long a request must be open to count as stuck")
	f.BoolVar(&t.query.Stacks, "stacks", false, "print one reading, with the stuck requests' stacks; this briefly pauses their silos")
	f.BoolVar(&t.once, "once", false, "print one reading, even in a terminal")
	f.IntVar(&t.rows, "rows", 10, "the most rows in each table")
	return cmd
}

func (t *top) run(ctx context.Context, s *session, _ []string) error {
	switch {
	case t.interval < 100*time.Millisecond || t.interval > 30*time.Second: // silos count for a minute after each reading
		return usagef("--interval is %v; it must be from 100ms to 30s", t.interval)
	case t.query.OlderThan <= 0:
		return usagef("--older-than is %v; it must be positive", t.query.OlderThan)
	case t.rows < 1:
		return usagef("--rows is %d; it must be at least 1", t.rows)
	}
	if _, err := t.meters(ctx, s.api); err != nil {
		return err
	}
	if isTerminal(t.stdout) && !t.json && !t.once && !t.query.Stacks && os.Getenv("TERM") != "dumb" {
		return t.refresh(ctx, s.api)
	}
	reading, err := t.next(ctx, s.api)
	if err == nil {
		err = t.print(reading, func(out *table) { t.show(out, reading) })
	}
	if err == nil && reading.empty() {
		return failf(exitUnwell, "no silo is up")
	} else if err != nil {
		return err
	}
	return incomplete(reading.unanswered())
}

func (t *top) meters(ctx context.Context, api *ops.API) (ops.Activity, error) {
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	now, err := api.Meters(ctx)
	if err != nil {
		return ops.Activity{}, err
	}
	activity := now.Since(t.last)
	t.last = now
	return activity, nil
}

func (t *top) next(ctx context.Context, api *ops.API) (r topReading, err error) {
	if !pause.For(ctx, t.interval) {
		return r, ctx.Err()
	}
	if r.Activity, err = t.meters(ctx, api); err != nil {
		return r, err
	}
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	r.Stuck, err = api.Stuck(ctx, t.query)
	return r, err
}

func (r topReading) empty() bool { return len(r.Activity.Silos)+len(r.unanswered()) == 0 }

func (r topReading) unanswered() []ops.Unanswered {
	all := slices.Concat(r.Activity.Unanswered, r.Stuck.Unanswered)
	slices.SortStableFunc(all, func(a, b ops.Unanswered) int { return a.Silo.Compare(b.Silo) })
	return slices.CompactFunc(all, func(a, b ops.Unanswered) bool { return a.Silo == b.Silo })
}

// refresh redraws the screen until it is interrupted. It outlives errors, since an
// outage is when it is wanted, and leaves the last reading there to be copied from.
func (t *top) refresh(ctx context.Context, api *ops.API) error {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	for {
		reading, failure := t.next(ctx, api)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is the way out
		}
		var text bytes.Buffer
		_ = (&app{stdout: &output{to: &text}}).print(nil, func(out *table) { // into memory
			if failure != nil {
				out.linef("%v", failure)
				return
			}
			for _, u := range reading.unanswered() {
				out.linef("Silo %v did not answer: %s", u.Silo, u.Error)
			}
			t.show(out, reading)
		})
		width, height := screenOf(t.stdout)
		lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
		screen := []string{home}
		for _, line := range lines[:min(len(lines), height-1)] {
			screen = append(screen, clearLine, cut(line, width), "\n")
		}
		if _, err := fmt.Fprint(t.stdout, strings.Join(screen, "")+clearBelow); err != nil {
			return err
		}
	}
}

func screenOf(o *output) (width, height int) {
	if f, ok := o.to.(*os.File); ok {
		width, height, _ = term.GetSize(int(f.Fd()))
	}
	if width < 2 || height < 2 {
		return 80, 24
	}
	return width, height
}

// show puts first what is most urgent, since a screen may cut off the rest.
func (t *top) show(out *table, r topReading) {
	total := r.Activity.Total
	out.linef("Silos: %d. Calls: %s/s. Errors: %s/s. Latency: p50 %s, p99 %s. Stuck: %d.", len(r.Activity.Silos),
		rate(total.CallsPerSecond), rate(total.ErrorsPerSecond), brief(total.P50), brief(total.P99), r.Stuck.Total)
	stuck := section(out, r.Stuck.Requests, t.rows, "STUCK", "KEY", "METHOD", "AGE", "QUEUE", "SILO")
	for _, s := range stuck {
		out.row(s.Type, s.Key, s.Method, ageOf(s.OpenRequest), s.Queue, s.Silo)
	}
	for _, g := range section(out, r.Activity.Hottest, t.rows, "HOTTEST", "KEY", "CALLS/S", "MEAN", "SILO") {
		out.row(g.Type, g.Key, rate(g.CallsPerSecond), brief(g.Mean), g.Silo)
	}
	for _, m := range section(out, r.Activity.Methods, t.rows, "METHOD", "CALLS/S", "ERRORS/S", "P50", "P90", "P99") {
		out.row(m.Type+"."+m.Method, rate(m.CallsPerSecond), rate(m.ErrorsPerSecond), brief(m.P50), brief(m.P90), brief(m.P99))
	}
	for _, d := range section(out, r.Stuck.Deadlocks, t.rows, "DEADLOCK AT", "CYCLE") {
		out.row(d.At, d.Cycle)
	}
	if t.query.Stacks {
		for _, s := range stuck {
			showStack(out, fmt.Sprintf("%s %v, in %s", s.Type, s.Key, s.Method), s.Stack)
		}
	}
}

// section begins a table if there are items, and returns those that fit.
func section[T any](t *table, items []T, most int, header ...any) []T {
	if len(items) > 0 {
		t.linef("")
		t.row(header...)
	}
	return items[:min(len(items), most)]
}

func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f", perSecond)
	}
	return fmt.Sprintf("%.0f", perSecond)
}

func ageOf(r ops.OpenRequest) string {
	if r.Overdue {
		return brief(r.Age) + " (overdue)"
	}
	return brief(r.Age)
}

func showStack(t *table, title, stack string) {
	t.linef("")
	t.linef("%s:", title)
	if stack == "" {
		stack = "It began after the silo last took stacks; ask again in 5 s."
	}
	t.block("  ", stack)
}
