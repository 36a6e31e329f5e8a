package granary

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// serveGrace leaves most of an orchestrator's usual 30 s to the grains.
const serveGrace = 10 * time.Second

var errSecondSignal = errors.New("a second signal cut the stop short")

// Run runs a silo until the process gets SIGTERM or SIGINT, ctx ends or serve
// returns, and then hands its grains to the other silos and stops it. It returns nil
// after a stop in good order. It does not close the store. Unlike [Start], it logs
// one line once the silo is up, with the cluster and the silo's ID and address.
//
// Serve, which may be nil, is the program's own work, such as an HTTP server. Its
// context ends first, and it has 10 s to finish with the silo still serving. The
// stop then waits for as long as grains keep finishing, or until a second signal.
func Run(ctx context.Context, config Config, serve func(context.Context, *Silo) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	running, finish := context.WithCancel(ctx)
	defer finish()
	patient, hurry := context.WithCancelCause(context.WithoutCancel(ctx))
	defer hurry(nil)
	go func() {
		for _, heed := range []func(){finish, func() { hurry(errSecondSignal) }} {
			select {
			case <-signals:
				heed()
			case <-patient.Done():
			}
		}
	}()

	silo, err := Start(running, config)
	if err != nil {
		if errors.Is(running.Err(), context.Canceled) && errors.Is(err, context.Canceled) {
			return nil // told to stop while it was starting
		}
		return err
	}
	config, id := config.withDefaults(), silo.ID()
	config.Logger.Info("the silo has started", "cluster", config.Cluster, "silo", id.String(), "address", id.Addr())

	if serve == nil {
		serve = func(ctx context.Context, _ *Silo) error {
			<-ctx.Done()
			return nil
		}
	}
	return errors.Join(silo.serve(running, patient, serve), silo.Stop(patient))
}

// serve runs fn until running ends or the silo does, and then waits a while for it.
func (s *Silo) serve(running, patient context.Context, fn func(context.Context, *Silo) error) error {
	ctx, cancel := context.WithCancel(running)
	defer cancel()
	served := make(chan error, 1)
	go func() {
		defer cancel()
		err := errors.New("granary: the function given to Run called runtime.Goexit")
		defer func() { served <- err }()
		if err = fn(ctx, s); err == ctx.Err() { //nolint:errorlint // anything more may hold a real failure
			err = nil
		}
	}()
	select {
	case <-ctx.Done():
	case <-s.silo.Retired():
		cancel()
	}
	select {
	case err := <-served:
		return err
	case <-patient.Done():
		return fmt.Errorf("granary: %w", errSecondSignal)
	case <-time.After(serveGrace):
		return fmt.Errorf("granary: the function given to Run went on for %v after its context had ended", serveGrace)
	}
}
