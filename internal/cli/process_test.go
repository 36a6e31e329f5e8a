//go:build unix

package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/sqlite"
)

// bulkyStore returns the URL of a store whose export overfills any pipe.
func bulkyStore(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "s.db")
	s, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	var ops []store.Op
	for i := range 4 {
		ops = append(ops, store.Op{Kind: store.Put, Key: fmt.Sprintf("default\x00s\x01T\x00\x01%ds", i), Value: make([]byte, 1<<20), Version: 1})
	}
	if _, err := store.Apply(t.Context(), s.Data(), ops...); errors.Join(err, s.Close()) != nil {
		t.Fatal(err)
	}
	return "sqlite:" + path
}

// A process is the command, with pipes that the test holds.
type process struct {
	*exec.Cmd
	in     io.WriteCloser
	out    io.ReadCloser
	stderr bytes.Buffer
}

func startProcess(t *testing.T, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), "granary", args...)}
	p.Env, p.Stderr = []string{"GORACE=atexit_sleep_ms=0"}, &p.stderr
	p.in, _ = p.StdinPipe()
	p.out, _ = p.StdoutPipe()
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) wantExit(t *testing.T, code int, stderr string) {
	t.Helper()
	_ = p.Wait()
	if got := p.ProcessState.ExitCode(); got != code || !bytes.Contains(p.stderr.Bytes(), []byte(stderr)) {
		t.Fatalf("it ended with %v and said %q; want %d and %q", p.ProcessState, &p.stderr, code, stderr)
	}
}

func TestAClosedPipeEndsItQuietly(t *testing.T) {
	url := bulkyStore(t)
	p := startProcess(t, "export", "-", "--store", url)
	_ = p.out.Close()
	if p.wantExit(t, exitClosedPipe, ""); bytes.Contains(p.stderr.Bytes(), []byte("granary:")) {
		t.Errorf("it said %q", &p.stderr)
	}

	closed, w := io.Pipe()
	_ = closed.CloseWithError(os.ErrClosed)
	var stderr bytes.Buffer
	if code := Run(t.Context(), []string{"types", "--store", url}, nil, w, &stderr); code != exitFailed {
		t.Errorf("a result that could not be written gave the code %d and %q", code, &stderr)
	}
}

func TestAnInterruptEndsAStalledTransfer(t *testing.T) {
	from, to := bulkyStore(t), "sqlite:"+filepath.Join(t.TempDir(), "new.db")
	exporter, importer := startProcess(t, "export", "-", "--store", from), startProcess(t, "import", "-", "--store", to)
	// The importer takes the second frame only once it has stored the first.
	if _, err := io.CopyN(importer.in, exporter.out, 2<<20); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(exporter.Process.Signal(os.Interrupt), importer.Process.Signal(os.Interrupt)); err != nil {
		t.Fatal(err)
	}
	exporter.wantExit(t, exitInterrupted, "granary: interrupted\n")
	importer.wantExit(t, exitInterrupted, "The import is unfinished")

	exporter, importer = startProcess(t, "export", "-", "--store", from), startProcess(t, "import", "-", "--store", to)
	if _, err := io.Copy(importer.in, exporter.out); errors.Join(err, importer.in.Close()) != nil {
		t.Fatal(err)
	}
	exporter.wantExit(t, 0, "Exported 4 records")
	importer.wantExit(t, 0, "clearing an earlier attempt")
}
