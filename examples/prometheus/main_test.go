package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// scrape runs the example, and returns its metrics once they have a call.
func scrape(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	ended := make(chan error)
	go func() { ended <- run(ctx, listener) }()
	defer func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	for client := (http.Client{Timeout: time.Minute}); ; time.Sleep(10 * time.Millisecond) {
		response, err := client.Get("http://" + listener.Addr().String() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(body), "rpc_client") {
			return string(body)
		}
	}
}

func TestTheManualMatchesAScrape(t *testing.T) {
	scrape := scrape(t)
	for _, line := range []string{
		`rpc_server_call_duration_seconds_count{rpc_method="page/Visit",rpc_status_code="OK",rpc_system_name="granary"} `,
		`granary_state_operation_duration_seconds_count{granary_grain_type="page",granary_state_operation="write"} `,
	} {
		if !strings.Contains(scrape, "\n"+line) {
			t.Errorf("no line starts with %s in:\n%s", line, scrape)
		}
	}

	manual, recipe := read(t, "../../docs/telemetry.md"), read(t, "metrics.go")
	if !strings.Contains(manual, strings.TrimPrefix(recipe, "package main\n\n")) {
		t.Error("the manual's recipe is not metrics.go")
	}
	names := regexp.MustCompile(`\b(granary|rpc)_\w+`).FindAllString(manual, -1)
	if len(names) == 0 {
		t.Error("the manual has no query")
	}
	for _, name := range names {
		if !regexp.MustCompile(`\b` + name + `\b`).MatchString(scrape) {
			t.Errorf("the manual's %s is not in the scrape", name)
		}
	}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
