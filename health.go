package granary

import (
	"context"
	"encoding/json"
	"net/http"
)

// Health is a silo's report on itself.
type Health struct {
	// Live is false once only a restart can help: the silo has stopped, or its
	// store was closed. An outage of the store, or an eviction, leaves it true.
	Live bool `json:"live"`
	// Ready says that every check passed, so the silo can be sent work.
	Ready  bool          `json:"ready"`
	Checks []HealthCheck `json:"checks"`
}

// A HealthCheck is one condition of readiness.
type HealthCheck struct {
	// Name is running, view, lease, draining, store or grain.
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Reason says why it failed, in fixed words that are safe to publish.
	Reason string `json:"reason,omitempty"`
	// Err is the error behind that, if any. It may name hosts or quote the store's
	// driver, so it is left out of JSON.
	Err error `json:"-"`
}

// Health reports whether the silo is live and ready. It reads the store and calls
// a built-in grain, which proves routing, the directory, activation, a turn and a
// commit. That takes at most two seconds, and its outcome serves everyone who asks
// meanwhile or in the second after.
func (s *Silo) Health(ctx context.Context) Health {
	h := Health{Ready: true}
	for _, c := range s.silo.Health(ctx) {
		h.Checks, h.Ready = append(h.Checks, HealthCheck(c)), h.Ready && c.OK
	}
	h.Live = s.silo.Live()
	return h
}

// LivenessHandler answers 200 while [Health.Live] holds, and then 503. It never
// waits, and touches neither the store nor a peer.
func (s *Silo) LivenessHandler() http.Handler {
	return probeHandler(func(context.Context) (bool, any) {
		live := s.silo.Live()
		return live, map[string]bool{"live": live}
	})
}

// ReadinessHandler answers 200 if [Health.Ready] holds and 503 if not, with the
// report as JSON. The report names no address, grain or error of the store.
func (s *Silo) ReadinessHandler() http.Handler {
	return probeHandler(func(ctx context.Context) (bool, any) {
		h := s.Health(ctx)
		return h.Ready, h
	})
}

type probeHandler func(context.Context) (ok bool, report any)

func (probe probeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ok, report := probe(r.Context())
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(report) // it fails only if the prober has left
}
