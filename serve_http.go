package granary

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// requestGrace ends within the time that Run gives its function.
const requestGrace = serveGrace - time.Second

// ListenAndServe runs an HTTP server until ctx ends, which makes it the usual last
// line of the function given to [Run]. It serves HTTPS if the server has a TLSConfig.
//
// Once ctx has ended it takes no new requests, and returns nil when the open ones
// have finished. After 9 s it cuts their connections and returns an error.
func ListenAndServe(ctx context.Context, server *http.Server) error {
	served := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			served <- server.ListenAndServeTLS("", "")
		} else {
			served <- server.ListenAndServe()
		}
	}()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestGrace)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(fmt.Errorf("granary: finishing the open HTTP requests within %v: %w", requestGrace, err), server.Close())
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
