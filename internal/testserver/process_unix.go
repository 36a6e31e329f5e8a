//go:build unix

package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// An account is the user that a server runs as. Nil is the current one.
type account syscall.Credential

// unprivileged picks "nobody" for root, which PostgreSQL and PgBouncer refuse.
func unprivileged() (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("servers do not run as root: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &account{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (a *account) give(path string) error {
	if a == nil {
		return nil
	}
	return os.Chown(path, int(a.Uid), int(a.Gid))
}

func (a *account) runs(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: (*syscall.Credential)(a), Setpgid: true}
}

// A guard is a shell that waits for a pipe to close, which happens however this
// process ends. It then ends the process last named to it, and removes a folder.
type guard struct {
	pipe    io.Writer
	release func() error
}

func newGuard(dir string, quit syscall.Signal) (*guard, error) {
	const script = `pid=0
while read -r next; do pid=$next; done
if [ "$pid" != 0 ]; then kill "-$1" "$pid"; kill -CONT "$pid"; sleep 1; fi
rm -rf "$0" || { sleep 5; rm -rf "$0"; }`
	cmd := exec.Command("/bin/sh", "-c", script, dir, strconv.Itoa(int(quit)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &guard{pipe, sync.OnceValue(func() error { return errors.Join(pipe.Close(), cmd.Wait()) })}, nil
}

// watch names the process to end, or none with 0.
func (g *guard) watch(pid int) error {
	_, err := fmt.Fprintln(g.pipe, pid)
	return err
}

// killFamily kills a process and its children, and waits for the children.
// They are found one by one, since each of PostgreSQL's leads a group of its own.
func killFamily(parent *os.Process) error {
	// Stopped, it neither starts children nor reaps them, so their ids stay theirs.
	if err := parent.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	await(func() bool { state, _ := status(parent.Pid); return state == "T" || state == "Z" || state == "" })
	children := childrenOf(parent.Pid)
	for _, child := range children {
		_ = syscall.Kill(child, syscall.SIGKILL) // it may have ended by itself
	}
	for _, child := range children {
		await(func() bool { state, _ := status(child); return state == "Z" || state == "" })
	}
	return parent.Kill()
}

func await(done func() bool) {
	for deadline := time.Now().Add(patience); !done() && time.Now().Before(deadline); {
		time.Sleep(poll)
	}
}

func childrenOf(pid int) (children []int) {
	var candidates []string
	if runtime.GOOS == "linux" {
		candidates, _ = filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	} else {
		output, _ := exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output() // it fails if there are none
		candidates = strings.Fields(string(output))
	}
	for _, candidate := range candidates {
		if child, err := strconv.Atoi(filepath.Base(candidate)); err == nil {
			if _, parent := status(child); parent == pid {
				children = append(children, child)
			}
		}
	}
	return children
}

// status returns the letter of a process's state, and its parent. The state is
// empty if there is no such process.
func status(pid int) (state string, parent int) {
	var line []byte
	if runtime.GOOS == "linux" { // where ps is often not installed
		line, _ = os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		line = line[bytes.LastIndexByte(line, ')')+1:]
	} else {
		line, _ = exec.Command("ps", "-o", "state=", "-o", "ppid=", "-p", strconv.Itoa(pid)).Output()
	}
	if _, err := fmt.Sscan(string(line), &state, &parent); err != nil {
		return "", 0
	}
	return state[:1], parent
}
