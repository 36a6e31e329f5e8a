//go:build unix

package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary/internal/testserver"
)

// With asProgram set, the test binary is the example, and so are its children.
const asProgram = "PARCELS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// A program is a run of the example, in a process group of its own.
type program struct {
	*exec.Cmd
	t      *testing.T
	temp   string
	output *bufio.Reader
}

func start(t *testing.T, args ...string) *program {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	p := &program{Cmd: exec.CommandContext(t.Context(), self, args...), t: t, temp: t.TempDir()}
	p.Dir = t.TempDir()
	p.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+p.temp, "GORACE=atexit_sleep_ms=0")
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := p.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.Stderr, p.output = p.Stdout, bufio.NewReader(pipe)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// awaitLine returns the rest of the next line that starts with prefix.
func (p *program) awaitLine(prefix string) string {
	p.t.Helper()
	var seen strings.Builder
	for {
		line, err := p.output.ReadString('\n')
		if rest, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(rest)
		}
		if seen.WriteString(line); err != nil {
			p.t.Fatalf("no line starts with %q:\n%s", prefix, &seen)
		}
	}
}

// finish returns the rest of the output. The silos share its pipe, so it ends
// only when every one of them has gone.
func (p *program) finish(wantStatus int) string {
	p.t.Helper()
	rest, err := io.ReadAll(p.output)
	if err = errors.Join(err, p.Wait()); p.ProcessState.ExitCode() != wantStatus {
		p.t.Fatalf("got %v, want exit status %d:\n%s", err, wantStatus, rest)
	}
	return string(rest)
}

func (p *program) checkNothingIsLeft() {
	p.t.Helper()
	if err := syscall.Kill(-p.Process.Pid, 0); !errors.Is(err, syscall.ESRCH) {
		p.t.Errorf("a silo outlived the program: %v", err)
	}
	if left, err := filepath.Glob(filepath.Join(p.temp, "parcels-*")); err != nil || len(left) > 0 {
		p.t.Errorf("temporary files are left: %v, %v", left, err)
	}
}

func wantText(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}

func TestTwiceOnEachStore(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "my parcels.db") },
		"postgres": func(t *testing.T) string { return testserver.Postgres(t).URL() },
		"redis":    func(t *testing.T) string { return testserver.Redis(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runTwice(t, url(t))
		})
	}
}

func runTwice(t *testing.T, url string) {
	args := []string{"-store", url, "-scans", "1000", "-parcels", "70"}
	const verdict = "OK: each of the 1,000 acknowledged scans is there exactly once"
	for _, also := range []string{"Sent 1,000 scans in", "also hold 1,000 scans from other runs"} {
		p := start(t, args...)
		output := p.finish(0)
		wantText(t, output, verdict, also, "killed with SIGKILL", "answered again after", "ended in ErrUnknownOutcome",
			"Listed 70 parcels", "by index", "ALERT: parcel LATE-")
		if strings.Contains(output, url) {
			t.Errorf("the URL, which may hold a password, was printed:\n%s", output)
		}
		if strings.ContainsAny(output, "\r\x1b") {
			t.Errorf("terminal controls were written to a pipe: %q", output)
		}
		p.checkNothingIsLeft()
	}
}

func TestCtrlC(t *testing.T) {
	for _, moment := range []string{"Starting", "  process", "Sent 0 of"} {
		t.Run(moment, func(t *testing.T) {
			p := start(t, "-scans", "1000000")
			p.awaitLine(moment)
			// A terminal signals the whole group.
			if err := syscall.Kill(-p.Process.Pid, syscall.SIGINT); err != nil {
				t.Fatal(err)
			}
			wantText(t, p.finish(130), "parcels: interrupted")
			p.checkNothingIsLeft()
		})
	}
}

func TestSilosEndWhenTheProgramIsKilled(t *testing.T) {
	p := start(t, "-scans", "1000000")
	p.awaitLine("Sent 0 of")
	if err := p.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	p.finish(-1)
}

func TestBadInput(t *testing.T) {
	wantText(t, start(t, "-parcels", "0").finish(2), "-parcels must be from 1")

	const text = "not a database, and not to be overwritten"
	path := filepath.Join(t.TempDir(), "notes.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	p := start(t, "-store", "sqlite:"+path)
	wantText(t, p.finish(1), "a silo did not start")
	p.checkNothingIsLeft()
	if got, err := os.ReadFile(path); string(got) != text {
		t.Errorf("the file now holds %q, %v", got, err)
	}
}
