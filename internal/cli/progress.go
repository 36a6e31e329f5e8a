package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/granary/granary/internal/transfer"
)

// A progress shows how far a transfer is: on a terminal in one line that it rewrites,
// and in a log with a line now and then.
type progress struct {
	to       io.Writer
	terminal bool
	// total is zero unless it is known.
	total transfer.Totals
	step  string
	shown time.Time
}

func (a *app) newProgress() *progress {
	return &progress{to: a.stderr, terminal: isTerminal(a.stderr)}
}

const eraseLine = "\r\x1b[K"

func (p *progress) show(step string, done transfer.Totals) {
	layout, every := "%s\n", 5*time.Second
	if p.terminal {
		layout, every = eraseLine+"%s", 100*time.Millisecond
	}
	if step == p.step && time.Since(p.shown) < every {
		return
	}
	text := step + "…"
	if step == p.step {
		if text = step + ": " + describeTotals(done); done.Bytes <= p.total.Bytes {
			text += fmt.Sprintf(", %d%%", 100*done.Bytes/max(p.total.Bytes, 1))
		}
	}
	p.step, p.shown = step, time.Now()
	fmt.Fprintf(p.to, layout, text)
}

// end clears the line.
func (p *progress) end() {
	if p.terminal && p.step != "" {
		fmt.Fprint(p.to, eraseLine)
	}
	p.step = ""
}

func describeTotals(t transfer.Totals) string {
	noun := "records"
	if t.Records == 1 {
		noun = "record"
	}
	return fmt.Sprintf("%s %s (%s)", humanize.Comma(t.Records), noun, humanize.IBytes(uint64(t.Bytes)))
}
