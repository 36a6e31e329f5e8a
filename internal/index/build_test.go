package index

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
