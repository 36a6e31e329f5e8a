package testserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// ErrMissing means that this machine cannot run a server.
var ErrMissing = errors.New("a test server is missing")

// Need ends a test if starting a server failed: as [Unavailable] does for
// [ErrMissing], else as a failure. It suits a server that TestMain started.
func Need(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissing) {
		Unavailable(tb, "%v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Unavailable skips a test for want of something, or fails it if
// GRANARY_REQUIRE_SERVERS=1 says that all must run.
func Unavailable(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("GRANARY_REQUIRE_SERVERS") == "1" {
		tb.Fatalf("GRANARY_REQUIRE_SERVERS=1, and "+format, args...)
	}
	tb.Skipf(format, args...)
}

// debianFolders matches where Debian keeps PostgreSQL's programs, off the PATH.
const debianFolders = "/usr/lib/postgresql/*/bin"

// find returns the path of a program, or says which package has it.
func find(program, debian, homebrew string) (string, error) {
	folders, _ := filepath.Glob(debianFolders) // the pattern is well formed
	// The newest comes first: 15 is longer than 9 and sorts after 14.
	slices.SortFunc(folders, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(b, a)) })
	for _, folder := range slices.Concat([]string{""}, folders, []string{"/usr/sbin"}) {
		if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w: %s is not on the PATH; install it with \"apt-get install %s\" or \"brew install %s\"",
		ErrMissing, program, debian, homebrew)
}
