//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("GRANARY_STORE") != "" && os.Getenv("AS_SERVICE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	url string
	log bytes.Buffer
}

func start(t *testing.T, file string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), os.Args[0])}
	p.Env = append(os.Environ(), "AS_SERVICE=1", "GRANARY_STORE=sqlite:"+file, "HTTP_LISTEN=127.0.0.1:0")
	p.Stderr = &p.log
	out, err := p.StdoutPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Wait() }) // the context has killed it
	line, _, err := bufio.NewReader(out).ReadLine()
	if err != nil {
		t.Fatalf("it did not start: %v: %s", p.Wait(), &p.log)
	}
	p.url = string(line)
	return p
}

func (p *process) ask(t *testing.T, method, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, p.url+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s, %q, %v", method, path, response.Status, body, err)
	}
	return strings.TrimSpace(string(body))
}

func TestRollingRestartBySIGTERMLosesNoCall(t *testing.T) {
	file := filepath.Join(t.TempDir(), "service.db")
	old, round := start(t, file), 0
	countAll := func(p *process) {
		round++
		for name := range 20 {
			if got := p.ask(t, http.MethodPost, fmt.Sprint("/counters/", name)); got != fmt.Sprint(round) {
				t.Fatalf("counter %d is at %s in round %d", name, got, round)
			}
		}
	}
	for range 2 {
		countAll(old)
		next := start(t, file)
		next.ask(t, http.MethodGet, "/livez")
		next.ask(t, http.MethodGet, "/readyz")
		if err := old.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		countAll(next)
		if err := old.Wait(); err != nil || strings.Count(old.log.String(), "\n") != 1 { // Run logs its start
			t.Fatalf("after SIGTERM: %v: %s", err, &old.log)
		}
		old = next
	}
}
