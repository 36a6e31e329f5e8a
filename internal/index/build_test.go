package index

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestBuildFollowsTheContentOfTheExecutable(t *testing.T) {
	own := Build(map[string][]*Hosted{"Item": {{Index: new(Index)}}})
	if os.Getenv("GRANARY_PRINT_BUILD") != "" {
		fmt.Println(own)
		return
	}
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, appended := range []string{"", "x"} {
		other := filepath.Join(t.TempDir(), filepath.Base(path))
		if err := os.WriteFile(other, append(program, appended...), 0o700); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), other, "-test.run", "^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "GRANARY_PRINT_BUILD=1")
		out, err := cmd.Output()
		if err != nil || strings.Contains(string(out), own) != (appended == "") {
			t.Errorf("this is build %s, and a copy with %q appended printed %s, %v", own, appended, out, err)
		}
	}
}

// A deployment may put the next executable in place while this one is still starting.
func TestBuildIsThatOfTheRunningExecutableAfterItsFileIsReplaced(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps a name for it")
	}
	types := map[string][]*Hosted{"Item": {{Index: new(Index)}}}
	if path := os.Getenv("GRANARY_REPLACE"); path != "" {
		if err := errors.Join(os.Remove(path), os.WriteFile(path, []byte("the next"), 0o700)); err != nil {
			t.Fatal(err)
		}
		fmt.Println(Build(types))
		return
	}
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "silo")
	if err := os.WriteFile(path, program, 0o700); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), path, "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "GRANARY_REPLACE="+path)
	if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), Build(types)) {
		t.Errorf("this is build %s, and a copy printed %s, %v", Build(types), out, err)
	}
}
