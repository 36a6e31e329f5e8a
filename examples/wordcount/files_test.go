//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func wantNamed(t *testing.T, notes string, names ...string) {
	t.Helper()
	for _, name := range names {
		if !strings.Contains(notes, "/"+name+`"`) {
			t.Errorf("%s is not named in:\n%s", name, notes)
		}
	}
}

func TestLinksAndPipesAreSkippedButDirMayBeALink(t *testing.T) {
	dir := tree(t, map[string]string{"file": "once"})
	check(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for link, target := range map[string]string{"twin": "file", "circle": ".", "broken": "missing"} {
		check(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	notes, err := wantOutput(t, filepath.Join(dir, "circle"), "1 once\n")
	check(t, err)
	wantNamed(t, notes, "pipe", "twin", "circle", "broken")
}

func TestWhatCannotBeReadIsNamedAndFailsTheRun(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read everything")
	}
	dir := tree(t, map[string]string{"locked": "secret", "open": "public"})
	check(t, os.Chmod(filepath.Join(dir, "locked"), 0))
	check(t, os.Mkdir(filepath.Join(dir, "closed"), 0))
	notes, err := wantOutput(t, dir, "1 public\n")
	if err == nil {
		t.Error("the run succeeded")
	}
	wantNamed(t, notes, "locked", "closed")
}
