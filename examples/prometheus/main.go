// Prometheus runs a silo under gentle load, and serves its metrics until interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

//go:generate go tool granarygen

//granary:grain
type page interface {
	Visit(ctx context.Context) error
}

type pageGrain struct{ visits *granary.State[int] }

func newPage(g *granary.Grain, _ string) page {
	return &pageGrain{granary.NewState[int](g, "visits")}
}

func (p *pageGrain) Visit(ctx context.Context) error {
	p.visits.Value++
	return p.visits.Write(ctx)
}

func main() {
	address := flag.String("listen", "127.0.0.1:9464", "where to serve metrics")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("curl http://%v/metrics\n", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, listener)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) (err error) {
	meters, metrics, err := newMetrics()
	if err != nil {
		return err
	}
	silo, err := granary.Start(ctx, granary.Config{
		Store: memory.New(), Grains: []granary.GrainType{hostPage(newPage)}, MeterProvider: meters,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, silo.Stop(context.Background())) }()

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	defer server.Close()

	for ticks := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-served:
			return err
		case <-ticks:
		}
		if err := getPage(silo, "home").Visit(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
}
