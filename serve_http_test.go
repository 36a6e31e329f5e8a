package granary_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/granary/granary"
)

func TestListenAndServeFinishesOpenRequests(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // lends its certificate, and a client that trusts it
	defer certified.Close()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			address, stopping, served := make(chan string, 1), make(chan struct{}), make(chan error, 1)
			server := &http.Server{
				Addr: "127.0.0.1:0",
				BaseContext: func(l net.Listener) context.Context {
					address <- l.Addr().String()
					return t.Context()
				},
				Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					stop()
					select {
					case <-stopping:
						_, _ = io.WriteString(w, "finished")
					case err := <-served:
						t.Errorf("it returned %v with a request open", err)
						served <- err
					}
				}),
			}
			if scheme == "https" {
				server.TLSConfig = certified.TLS.Clone()
			}
			server.RegisterOnShutdown(func() { close(stopping) })
			go func() { served <- granary.ListenAndServe(ctx, server) }()

			response, err := certified.Client().Get(scheme + "://" + <-address)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); err != nil || string(body) != "finished" {
				t.Errorf("got %q, %v", body, err)
			}
			if err := <-served; err != nil {
				t.Error(err)
			}
		})
	}
}

func TestListenAndServeReportsAnAddressInUse(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	if err := granary.ListenAndServe(t.Context(), &http.Server{Addr: taken.Listener.Addr().String()}); err == nil {
		t.Error("it returned nil")
	}
}
