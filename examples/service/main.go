// Service is a silo as one would deploy it: configured by its environment, with
// probes and an HTTP API, and drained by SIGTERM. The files in deploy/ run it.
//
//	GRANARY_STORE      the store's URL, such as sqlite:service.db; required
//	GRANARY_LISTEN     where other silos connect; a free loopback port by default
//	GRANARY_ADVERTISE  the address that they dial, if it is another
//	HTTP_LISTEN        where probes and POST /counters/NAME are served; 127.0.0.1:8080
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/storeurl"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	db, err := storeurl.Open(ctx, os.Getenv("GRANARY_STORE"))
	if err != nil {
		return fmt.Errorf("GRANARY_STORE: %w", err)
	}
	config := granary.Config{
		Store:     db,
		Grains:    []granary.GrainType{HostCounter(NewCounter)},
		Listen:    os.Getenv("GRANARY_LISTEN"),
		Advertise: os.Getenv("GRANARY_ADVERTISE"),
	}
	return errors.Join(granary.Run(ctx, config, serve), db.Close())
}

// serve answers HTTP until ctx ends, and then finishes the requests that it has.
func serve(ctx context.Context, silo *granary.Silo) error {
	mux := http.NewServeMux()
	mux.Handle("GET /livez", silo.LivenessHandler())
	mux.Handle("GET /readyz", silo.ReadinessHandler())
	mux.HandleFunc("POST /counters/{name}", func(w http.ResponseWriter, r *http.Request) {
		count, err := GetCounter(silo, r.PathValue("name")).Increment(r.Context())
		if err != nil {
			slog.Warn("a count failed", "error", err)
			http.Error(w, "the count may or may not have been stored", http.StatusBadGateway)
			return
		}
		fmt.Fprintln(w, count)
	})

	return granary.ListenAndServe(ctx, &http.Server{
		Addr:              cmp.Or(os.Getenv("HTTP_LISTEN"), "127.0.0.1:8080"),
		Handler:           http.NewCrossOriginProtection().Handler(mux),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(l net.Listener) context.Context {
			fmt.Printf("http://%v\n", l.Addr()) // with port 0, only now is the address known
			return context.Background()
		},
	})
}
