package membership

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func privateDir(t *testing.T) string { return filepath.Join(t.TempDir(), "locks") }

func TestOnlyTheMembersOwnFreeFileIsProof(t *testing.T) {
	path := privateDir(t)
	owner, other := &lockDir{path: path, cluster: cluster}, &lockDir{path: path, cluster: cluster}
	expect := func(state string, want bool) {
		t.Helper()
		if other.provesDead(siloA) != want {
			t.Errorf("%s: provesDead = %t", state, !want)
		}
	}
	expect("missing", false)
	check(t, owner.hold(siloA))
	expect("held in this process", false)
	expect("held, and asked before", false)
	owner.release(true)
	expect("free", true)

	file := owner.file(siloA)
	identity, err := os.ReadFile(file)
	check(t, err)
	info, err := os.Stat(file)
	check(t, err)
	check(t, os.WriteFile(file, []byte(owner.identity(siloB, info)), 0o600))
	expect("foreign", false)
	check(t, os.WriteFile(file, nil, 0o600))
	expect("empty", false)
	if runtime.GOOS == "windows" {
		return
	}
	check(t, os.WriteFile(file, identity, 0o600))
	check(t, os.Chmod(path, 0o777))
	expect("in a folder open to others", false)
	check(t, os.Chmod(path, 0o700))
	check(t, os.WriteFile(file+".copy", identity, 0o600))
	check(t, os.Rename(file+".copy", file))
	expect("copied", false)
}

func TestLockFileProvesTheDeathOfAProcess(t *testing.T) {
	const variable = "GRANARY_TEST_LOCK_DIR"
	if path := os.Getenv(variable); path != "" {
		d := &lockDir{path: path}
		fmt.Println(d.hold(siloA))
		_, _ = io.Copy(io.Discard, os.Stdin)
		d.release(false)
		return
	}
	d := &lockDir{path: privateDir(t)}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+d.path)
	_, err := child.StdinPipe()
	check(t, err)
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" || d.provesDead(siloA) {
		t.Errorf("the child said %q, and provesDead = %t", line, d.provesDead(siloA))
	}
	check(t, child.Process.Kill())
	_ = child.Wait()
	if !d.provesDead(siloA) {
		t.Error("the killed process is not proved dead")
	}
}

func TestSweepRemovesOnlyOldFreeLockFiles(t *testing.T) {
	d := &lockDir{path: privateDir(t)}
	check(t, d.hold(siloA))
	defer d.release(false)
	stale, recent, unrelated := d.file(siloB), filepath.Join(d.path, "recent"+lockSuffix), filepath.Join(d.path, "notes")
	for _, file := range []string{stale, recent, unrelated} {
		check(t, os.WriteFile(file, nil, 0o600))
	}
	old := time.Now().Add(-2 * staleAfter)
	for _, file := range []string{stale, unrelated, d.file(siloA)} {
		check(t, os.Chtimes(file, old, old))
	}
	d.sweep()
	files, _ := os.ReadDir(d.path)
	if _, err := os.Stat(stale); err == nil || len(files) != 3 {
		t.Errorf("left %v", files)
	}
}

func TestDefaultLockDirIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the temporary folder is not shared")
	}
	t.Setenv("TMPDIR", t.TempDir())
	path := DefaultLockDir()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("%q: %v, %v", path, info, err)
	}
	check(t, os.Chmod(path, 0o777))
	if DefaultLockDir() != "" {
		t.Error("a folder that others can write was accepted")
	}
	check(t, os.Remove(path))
	check(t, os.Symlink(t.TempDir(), path))
	if DefaultLockDir() != "" {
		t.Error("a link was accepted")
	}
}
