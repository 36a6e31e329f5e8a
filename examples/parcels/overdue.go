package main

import (
	"context"
	"fmt"
	"time"

	"github.com/granary/granary"
)

const deskName = "support"

// Desk collects the alerts that overdue parcels raise.
//
//granary:grain
type Desk interface {
	// Alert notes that a parcel missed its deadline. A reminder ticks at least once,
	// so it must be harmless to repeat.
	//
	//granary:idempotent
	Alert(ctx context.Context, number string, deadline time.Time) error

	// Overdue returns the missed deadlines by tracking number.
	//
	//granary:readonly
	Overdue(ctx context.Context) (map[string]time.Time, error)
}

type desk struct {
	overdue *granary.State[map[string]time.Time]
}

// NewDesk runs on a desk's first call.
func NewDesk(g *granary.Grain, _ string) Desk {
	return &desk{overdue: granary.NewState[map[string]time.Time](g, "overdue")}
}

func (d *desk) Alert(ctx context.Context, number string, deadline time.Time) error {
	if d.overdue.Value == nil {
		d.overdue.Value = map[string]time.Time{}
	}
	d.overdue.Value[number] = deadline
	return d.overdue.Write(ctx)
}

func (d *desk) Overdue(context.Context) (map[string]time.Time, error) { return d.overdue.Value, nil }

// A promise is two parcels with one deadline, of which one is never delivered.
type promise struct {
	lost, delivered string
	// inTime says that the other was delivered before the deadline.
	inTime bool
}

func promiseParcels(ctx context.Context, c granary.Caller, run int64) (promise, error) {
	const allowed = time.Second
	p, deadline := promise{lost: fmt.Sprint("LATE-", run), delivered: fmt.Sprint("PROMPT-", run)}, time.Now().Add(allowed)
	for _, number := range []string{p.lost, p.delivered} {
		if err := GetParcel(c, number).Expect(ctx, deadline); err != nil {
			return p, err
		}
	}
	if err := GetParcel(c, p.delivered).Deliver(ctx); err != nil {
		return p, err
	}
	p.inTime = time.Now().Before(deadline)
	fmt.Printf("Two more parcels are due in %v, and only one has been delivered\n", allowed)
	return p, nil
}

// awaitAlert calls only the desk: it is the reminder that wakes the parcel.
func awaitAlert(ctx context.Context, c granary.Caller, p promise) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		overdue, err := GetDesk(c, deskName).Overdue(ctx)
		if err != nil {
			return fmt.Errorf("waiting for the alert about parcel %s: %w", p.lost, err)
		}
		if _, alerted := overdue[p.delivered]; alerted && p.inTime {
			return fmt.Errorf("parcel %s raised an alert, though it was delivered in time", p.delivered)
		}
		if deadline, alerted := overdue[p.lost]; alerted {
			fmt.Printf("ALERT: parcel %s is overdue since %s. Its reminder was set before the restart\n", p.lost, deadline.Local().Format(time.TimeOnly))
			return nil
		}
	}
}
