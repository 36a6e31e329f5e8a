//go:build unix

package main

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/internal/testserver"
)

func TestServe(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		testserver.Unavailable(t, "curl is not on the PATH")
	}
	p := start(t, "-serve")
	address, token, _ := strings.Cut(p.awaitLine("Dashboard:"), "#token=")
	curl := exec.CommandContext(t.Context(), "sh", "-c", p.awaitLine("Scan a parcel:"))
	curl.Env = append(curl.Environ(), "no_proxy=127.0.0.1")
	if reply, err := curl.Output(); err != nil || !strings.Contains(string(reply), "true") {
		t.Errorf("%v answered %q, %v", curl, reply, err)
	}

	get := func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s, %v: %s", path, response.Status, err, body)
		}
		return string(body)
	}
	wantText(t, get("api/grain/states?type=Parcel&key=MINE"), "Leeds")
	for deadline := time.Now().Add(time.Minute); !strings.Contains(get("api/grains?type=Parcel"), trackingNumber(1)); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the load activates no parcel")
		}
	}

	if err := syscall.Kill(-p.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	p.finish(0)
	p.checkNothingIsLeft()
}
