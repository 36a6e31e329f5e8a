// Parcels shows grains keeping their state across a crash and a restart.
//
// It starts three silo processes on one store, sends scans to Parcel grains,
// and kills one silo halfway through. Then it restarts every silo, and checks
// that each scan is there exactly once. It exits with status 1 on any difference.
// Last, it lists the parcels, finds those in one depot, and waits for a reminder
// that was set before the restart to report an overdue parcel.
//
// With -serve it keeps the cluster running under gentle load instead, behind a
// dashboard and an HTTP gateway. That is in serve.go.
//
// The grain is in parcel.go: read that first. What a caller does when a call
// fails is in settle.go, the queries are in search.go, and the alert is in overdue.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/granary/granary"
)

type options struct {
	store                   string
	scans, parcels, callers int
	serve                   bool
}

func main() {
	var opts options
	flag.StringVar(&opts.store, "store", "", "`URL` of the store: sqlite:FILE, postgres://… or redis://… (default: a temporary SQLite file)")
	flag.IntVar(&opts.scans, "scans", 100_000, "scans to send")
	flag.IntVar(&opts.parcels, "parcels", 10_000, "parcels to spread them over")
	flag.IntVar(&opts.callers, "callers", 512, "calls in flight at once")
	flag.BoolVar(&opts.serve, "serve", false, "run under gentle load until interrupted, with a dashboard and an HTTP gateway")
	isSilo := flag.Bool("silo", false, "be one of the silo processes, until standard input closes")
	flag.Parse()

	err := opts.validate()
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "parcels:", err)
		os.Exit(2)
	case *isSilo:
		err = hostParcels(os.Getenv(storeVariable))
	default:
		err = run(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "parcels:", err)
		if errors.Is(err, errInterrupted) {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

func (o options) validate() error {
	const most, mostCallers = 10_000_000, 10_000
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; -help lists the flags", flag.Arg(0))
	case o.scans < 1 || o.scans > most || o.parcels < 1 || o.parcels > most:
		return fmt.Errorf("-scans and -parcels must be from 1 to %d", most)
	case o.callers < 1 || o.callers > mostCallers:
		return fmt.Errorf("-callers must be from 1 to %d", mostCallers)
	}
	return nil
}

var errInterrupted = errors.New("interrupted")

func run(opts options) error {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // so that a second Ctrl-C does not wait

	if opts.store == "" {
		dir, err := os.MkdirTemp("", "parcels-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		opts.store = "sqlite:" + filepath.Join(dir, "parcels.db")
	}
	do := sendRestartCheck
	if opts.serve {
		do = serve
	}
	err := do(ctx, opts)
	if err != nil && ctx.Err() != nil {
		return errInterrupted
	}
	return err
}

func sendRestartCheck(ctx context.Context, opts options) error {
	// Numbering scans from the clock sets them apart from those of earlier runs.
	load := &workload{options: opts, firstID: time.Now().UnixNano()}

	fmt.Printf("Starting %d silos\n", siloProcesses)
	var late promise
	err := withCluster(ctx, opts.store, func(c granary.Caller, silos []*child) (err error) {
		if err = sendThroughCrash(ctx, c, load, silos[0]); err == nil {
			late, err = promiseParcels(ctx, c, load.firstID)
		}
		return err
	})
	if err != nil {
		return err
	}

	fmt.Println("Every silo has stopped. Starting new ones")
	return withCluster(ctx, opts.store, func(c granary.Caller, _ []*child) error {
		err := load.check(ctx, func(ctx context.Context, number string) ([]Scan, error) {
			return GetParcel(c, number).History(ctx)
		})
		if err != nil {
			return err
		}
		if err := search(ctx, c, load.scan(load.scans-1).Depot); err != nil {
			return err
		}
		return awaitAlert(ctx, c, late)
	})
}

// sendThroughCrash sends the scans, and kills a silo when half have been sent.
func sendThroughCrash(ctx context.Context, c granary.Caller, load *workload, victim *child) error {
	var (
		calls    atomic.Int64
		recovery time.Duration
	)
	err := load.send(ctx, func(ctx context.Context, number string, scan Scan) (added bool, err error) {
		if calls.Add(1) == int64(load.scans/2+1) {
			if recovery, err = crash(ctx, c, victim); err != nil {
				return false, err
			}
		}
		return GetParcel(c, number).Record(ctx, scan)
	})
	if err != nil {
		return err
	}
	fmt.Printf("Halfway, process %d was killed with SIGKILL. A parcel that lived there answered again after %d ms\n",
		victim.cmd.Process.Pid, recovery.Milliseconds())
	return nil
}

// crash kills a silo, and returns how long a parcel that lived there took to
// answer again.
func crash(ctx context.Context, c granary.Caller, victim *child) (time.Duration, error) {
	probe := func(ctx context.Context) error {
		_, _, err := settle(ctx, func() ([]Scan, error) { return GetParcel(c, "probe").History(ctx) })
		return err
	}
	if err := probe(granary.PlaceOn(ctx, victim.id)); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := victim.kill(); err != nil {
		return 0, err
	}
	err := probe(ctx)
	return time.Since(start), err
}
