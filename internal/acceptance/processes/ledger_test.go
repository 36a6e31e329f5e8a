package processes

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"github.com/granary/granary"
)

const tickPeriod = 200 * time.Millisecond

// Ledger is a durable list. It does not look for duplicates, so a call that
// runs twice shows.
//
//granary:grain
type Ledger interface {
	// Append returns the position at which it stored the entry.
	Append(ctx context.Context, entry int64) (int, error)
	Entries(ctx context.Context) ([]int64, error)
	Host(ctx context.Context) (granary.SiloID, error)
	// TickEvery restarts the activation's timer with a new period.
	TickEvery(ctx context.Context, period time.Duration) error
}

// A ledger notes each of its turns in a journal. Every process appends to the
// same file, so the kernel orders all turns and no clock is involved.
type ledger struct {
	grain      *granary.Grain
	activation string
	journal    io.Writer
	entries    *granary.State[[]int64]
	timer      *granary.Timer
}

func hostLedgers(journal io.Writer) granary.GrainType {
	return HostLedger(func(g *granary.Grain, _ string) Ledger {
		return &ledger{grain: g, activation: rand.Text(), journal: journal, entries: granary.NewState[[]int64](g, "entries")}
	})
}

func (l *ledger) note(what string) error {
	_, err := fmt.Fprintln(l.journal, l.grain.ID().Key, l.activation, l.grain.Silo(), what)
	return err
}

func (l *ledger) OnActivate(context.Context) error {
	l.timer = l.grain.Every(tickPeriod, func(context.Context) error { return l.note("tick") })
	return l.note("OnActivate")
}

func (l *ledger) OnDeactivate(context.Context, granary.Reason) error { return l.note("OnDeactivate") }

func (l *ledger) Append(ctx context.Context, entry int64) (int, error) {
	if err := l.note("Append"); err != nil {
		return 0, err
	}
	position := len(l.entries.Value)
	l.entries.Value = append(l.entries.Value, entry)
	return position, l.entries.Write(ctx)
}

func (l *ledger) Entries(context.Context) ([]int64, error) {
	return l.entries.Value, l.note("Entries")
}

func (l *ledger) Host(context.Context) (granary.SiloID, error) {
	return l.grain.Silo(), l.note("Host")
}

func (l *ledger) TickEvery(_ context.Context, period time.Duration) error {
	l.timer.Reset(period)
	return l.note("TickEvery")
}
