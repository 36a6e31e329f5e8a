package generate_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	_ "github.com/granary/granary/codegen" // the scripts build it, so a change must void a cached pass
	"github.com/granary/granary/internal/generate"
)

var update = flag.Bool("update", false, "rewrite the expected files in testdata")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"granarygen": func() { os.Exit(generate.Main(os.Args[1:], os.Stderr)) },
	})
}

// TestScripts runs each script in a module, example.com/app, that depends on
// this checkout.
func TestScripts(t *testing.T) {
	const module = "github.com/granary/granary"
	root := must(filepath.Abs("../.."))
	goMod := strings.Replace(string(must(os.ReadFile(filepath.Join(root, "go.mod")))), "module "+module, "module example.com/app", 1)
	goMod += fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root)
	goSum := must(os.ReadFile(filepath.Join(root, "go.sum")))
	shared := []string{"GOCACHE", "GOMODCACHE", "GOROOT", "GOTOOLCHAIN", "CGO_ENABLED"}
	values := strings.Split(string(must(exec.Command("go", append([]string{"env"}, shared...)...).Output())), "\n")

	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for i, name := range shared {
				env.Setenv(name, values[i])
			}
			env.Setenv("GOPROXY", "off")
			env.Setenv("GOWORK", "off")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			if err := os.WriteFile(filepath.Join(env.WorkDir, "go.mod"), []byte(goMod), 0o600); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(env.WorkDir, "go.sum"), goSum, 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"windows":    windows,
			"manygrains": manyGrains,
			"untouched":  untouched,
		},
	})
}

// windows gives a file a byte order mark, if asked, and CRLF line ends.
func windows(ts *testscript.TestScript, _ bool, args []string) {
	path := args[len(args)-1]
	text := strings.ReplaceAll(ts.ReadFile(path), "\n", "\r\n")
	if args[0] == "-bom" {
		text = "\ufeff" + text
	}
	ts.Check(os.WriteFile(ts.MkAbs(path), []byte(text), 0o600))
}

// manyGrains writes a file of 200 grains, each of which refers to the next.
func manyGrains(ts *testscript.TestScript, _ bool, args []string) {
	const grains = 200
	var text strings.Builder
	text.WriteString("package app\n\nimport \"context\"\n")
	for i := range grains {
		fmt.Fprintf(&text, "\n//granary:grain\ntype G%d interface{ Next(context.Context) (G%dRef, error) }\n", i, (i+1)%grains)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text.String()), 0o600))
}

// untouched runs a command, and fails if that rewrites the file named first.
func untouched(ts *testscript.TestScript, _ bool, args []string) {
	before := must(os.Stat(ts.MkAbs(args[0])))
	ts.Check(ts.Exec(args[1], args[2:]...))
	if after := must(os.Stat(ts.MkAbs(args[0]))); !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
		ts.Fatalf("%s was rewritten", args[0])
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
