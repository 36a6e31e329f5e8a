//go:build unix

package testserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gone(pid int) bool {
	state, _ := status(pid)
	return state == "" || state == "Z"
}

func TestPostgresKeepsItsDataAcrossAKill(t *testing.T) {
	t.Parallel()
	s := Postgres(t)
	url, err := s.NewDatabase(t.Context())
	must(t, err)
	run := func(sql string) {
		conn, err := pgconn.Connect(t.Context(), url)
		must(t, err)
		defer conn.Close(t.Context())
		must(t, conn.Exec(t.Context(), sql).Close())
	}
	run("CREATE TABLE kept ()")
	family := append(childrenOf(s.process.Pid), s.process.Pid)
	if len(family) < 3 {
		t.Fatalf("found only the processes %v", family)
	}
	must(t, s.Kill())
	for _, pid := range family {
		if !gone(pid) {
			t.Errorf("process %d survived", pid)
		}
	}
	must(t, s.Restart())
	run("TABLE kept")
}

// ask sends Redis one command, and returns the first line of its reply.
func ask(t *testing.T, addr, command string) (string, error) {
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, command, "\r\n")
	line, err := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line), err
}

func TestACutReplyLeavesItsWriteInRedis(t *testing.T) {
	t.Parallel()
	s := Redis(t)
	p := NewProxy(t, s.URL())
	cut := p.CutReply("INCR")
	if reply, err := ask(t, p.url.Host, "PING"); reply != "+PONG" {
		t.Fatalf("a request without the marker got %q, %v", reply, err)
	}
	if reply, err := ask(t, p.url.Host, "INCR n"); err == nil {
		t.Fatalf("the reply %q came through", reply)
	}
	<-cut
	must(t, s.Restart())
	if reply, err := ask(t, p.url.Host, "INCR n"); reply != ":2" {
		t.Fatalf("after a restart got %q, %v; want :2", reply, err)
	}
}

func TestAServerEndsWithAKilledTest(t *testing.T) {
	if os.Getenv("TESTSERVER_CHILD") != "" {
		s := Postgres(t)
		fmt.Println(s.process.Pid, s.Dir())
		_, err := io.Copy(io.Discard, os.Stdin)
		must(t, err)
		return
	}
	t.Parallel()
	_, err := find("initdb", "postgresql", "postgresql")
	Need(t, err)
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TESTSERVER_CHILD=1")
	_, err = child.StdinPipe()
	must(t, err)
	output, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	var (
		pid int
		dir string
	)
	_, err = fmt.Fscan(output, &pid, &dir)
	must(t, errors.Join(err, child.Process.Kill()))
	_ = child.Wait() // it was killed
	clean := func() bool { _, err := os.Stat(dir); return gone(pid) && err != nil }
	if await(clean); !clean() {
		t.Fatalf("process %d or its folder %s is still there", pid, dir)
	}
}

func TestAMissingProgramSaysHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := StartRedis(); !errors.Is(err, ErrMissing) || !strings.Contains(err.Error(), "apt-get install redis-server") {
		t.Fatalf("got %v", err)
	}
}
