package sqlite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/granary/granary/store"
)

const childVariable = "GRANARY_SQLITE_TEST_CHILD"

func TestMain(m *testing.M) {
	var err error
	switch os.Getenv(childVariable) {
	case "count":
		times, _ := strconv.Atoi(os.Args[2])
		err = count(os.Args[1], times)
	case "lock":
		var c *conn
		if c, err = connect(os.Args[1], ""); err == nil {
			err = c.script("BEGIN IMMEDIATE")
		}
	default:
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func childCommand(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), childVariable+"="+role)
	return cmd
}

// count is a child process. It adds one to a counter some number of times, and
// prints each value once it is committed. A large copy of the counter, written
// in the same batch, makes commits long enough to be interrupted.
func count(path string, times int) error {
	ctx := context.Background()
	s, err := Open(ctx, path)
	for err == nil && times > 0 {
		var found []store.Record
		if found, err = s.Data().Get(ctx, "counter"); err != nil {
			break
		}
		n, _ := strconv.Atoi(string(found[0].Value))
		op := put("counter", strconv.Itoa(n+1))
		op.If = found[0].Version
		var applied bool
		if applied, err = store.Apply(ctx, s.Data(), op, put("copy", copyOf(n+1))); applied {
			fmt.Println(n + 1)
			times--
		}
	}
	if err != nil {
		return err
	}
	return s.Close()
}

func copyOf(n int) string { return strings.Repeat(fmt.Sprintf("%8d", n), 16<<10) }

type child struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func startChild(t *testing.T, path string, times int) child {
	t.Helper()
	cmd := childCommand(t, "count", path, strconv.Itoa(times))
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	return child{cmd, bufio.NewScanner(out)}
}

// counter returns the counter, having checked it against its copy.
func counter(t *testing.T, s *Store) int {
	t.Helper()
	found, err := s.Data().Get(t.Context(), "counter", "copy")
	must(t, err)
	n, _ := strconv.Atoi(string(found[0].Value))
	if string(found[1].Value) != copyOf(n) {
		t.Fatalf("the counter is %d, but its copy starts %.8q", n, found[1].Value)
	}
	return n
}

func TestProcessesRaceToCreateAndWrite(t *testing.T) {
	const processes, each = 4, 25
	path := tempPath(t)
	var children []child
	for range processes {
		children = append(children, startChild(t, path, each))
	}
	for _, c := range children {
		must(t, c.Wait())
	}
	alone := tempPath(t)
	must(t, os.Rename(path, alone))
	if got := counter(t, mustOpen(t, alone)); got != processes*each {
		t.Fatalf("the counter is %d, want %d", got, processes*each)
	}
}

func TestKilledWritersLoseNothingAcknowledged(t *testing.T) {
	path := tempPath(t)
	for round := range 8 {
		var s *Store
		if round%2 == 0 {
			s = mustOpen(t, path) // a survivor, in place of recovery at the next Open
		}
		c := startChild(t, path, 10_000)
		acknowledged := 0
		for lines := 0; c.lines.Scan(); lines++ {
			acknowledged, _ = strconv.Atoi(c.lines.Text())
			if lines == 5*round {
				must(t, c.Process.Kill())
			}
		}
		if c.Wait() == nil || acknowledged == 0 {
			t.Fatal("the child was not killed while writing")
		}
		if s == nil {
			s = mustOpen(t, path)
		}
		set(t, s.Data(), "the lock is free", "")
		if got := counter(t, s); got != acknowledged && got != acknowledged+1 {
			t.Fatalf("the counter is %d after %d was acknowledged", got, acknowledged)
		}
		must(t, s.Close())
	}
	c := outsider(t, path, "SELECT 1")
	defer c.close()
	if verdict, err := pragma[string](c, "integrity_check"); verdict != "ok" {
		t.Fatal(verdict, err)
	}
}

// Closing any descriptor of a file drops the process's POSIX locks on it.
func TestOpenKeepsTheLocksOfItsProcess(t *testing.T) {
	path := tempPath(t)
	defer outsider(t, path, "CREATE TABLE t (x); BEGIN IMMEDIATE").close()
	if _, err := Open(t.Context(), path); !errors.Is(err, errForeign) {
		t.Fatalf("got %v", err)
	}
	out, _ := childCommand(t, "lock", path).CombinedOutput()
	if !strings.Contains(string(out), "database is locked") {
		t.Fatalf("another process was not kept out: %q", out)
	}
}
