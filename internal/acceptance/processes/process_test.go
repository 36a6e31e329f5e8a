//go:build linux

package processes

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A machine is where a silo process runs. The zero value is this one.
type machine struct {
	// temp is its folder for lock files. Silos with different ones cannot prove
	// each other dead.
	temp      string
	namespace string
	listen    string
}

// A process is a test's handle on a [Child].
type process struct {
	tb     testing.TB
	name   string
	cmd    *exec.Cmd
	client *rpc.Client
	// firstID is the ID under which its silo joined.
	firstID string

	killed  atomic.Bool
	retired atomic.Bool // its writers begin no more calls
	writers sync.WaitGroup
}

func spawn(tb testing.TB, name string, m machine, log *os.File) *process {
	tb.Helper()
	self, err := os.Executable()
	must(tb, err)
	cmd := exec.Command(self)
	if m.namespace != "" {
		cmd = exec.Command("ip", "netns", "exec", m.namespace, self) // ip becomes the silo: it does not fork
	}
	cmd.Env = append(os.Environ(), asSilo+"="+name, "TMPDIR="+m.temp, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = log
	// However the tests die, the kernel ends their silos, even a frozen one.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	must(tb, err)
	stdout, err := cmd.StdoutPipe()
	must(tb, err)
	must(tb, cmd.Start())
	return &process{tb: tb, name: name, cmd: cmd, client: rpc.NewClient(pipes{stdout, stdin})}
}

// try calls a method of the [Child].
func (p *process) try(method string, arg, result any) error {
	const limit = patience + 10*time.Second // so that the child's own timeouts come first
	select {
	case call := <-p.client.Go("Child."+method, arg, result, nil).Done:
		if call.Error != nil {
			return fmt.Errorf("%s: %s(%v): %w", p.name, method, arg, call.Error)
		}
		return nil
	case <-time.After(limit):
		return fmt.Errorf("%s: %s(%v) did not return in %v", p.name, method, arg, limit)
	}
}

func (p *process) do(method string, arg any) {
	p.tb.Helper()
	must(p.tb, p.try(method, arg, nil))
}

func ask[T any](p *process, method string, arg any) (result T) {
	p.tb.Helper()
	must(p.tb, p.try(method, arg, &result))
	return result
}

func (p *process) id() string { return ask[string](p, "ID", None{}) }

func (p *process) running() bool { return p.cmd.ProcessState == nil }

// stop ends the process as a deploy would: its own callers finish first.
func (p *process) stop() {
	p.tb.Helper()
	p.retired.Store(true)
	p.writers.Wait()
	p.do("Stop", None{})
	must(p.tb, errors.Join(p.client.Close(), p.cmd.Wait()))
}

// kill sends SIGKILL, and returns once the process has gone.
func (p *process) kill() {
	p.tb.Helper()
	p.killed.Store(true)
	p.retired.Store(true)
	err := errors.Join(p.cmd.Process.Kill(), p.cmd.Wait())
	if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL {
		p.tb.Errorf("%s had ended by itself: %v", p.name, err)
	}
}

// freeze sends SIGSTOP, and returns once every thread has stopped. It takes the
// store away first: a process that is frozen in a commit to SQLite stalls all.
func (p *process) freeze() {
	p.tb.Helper()
	p.do("SetStoreAway", true)
	must(p.tb, p.cmd.Process.Signal(syscall.SIGSTOP))
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	must(p.tb, err)
}

// thaw sends SIGCONT. It gives the store back only after a while, during which
// the silo cannot learn of its eviction, and has only its lease to stop it.
func (p *process) thaw() {
	p.tb.Helper()
	must(p.tb, p.cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(time.Second / 2)
	p.do("SetStoreAway", false)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// await waits for something that is bound to happen.
func await(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	for start := time.Now(); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			tb.Fatalf("waited %v for %s", patience, what)
		}
	}
}
