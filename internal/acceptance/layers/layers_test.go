package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/granary/granary"

// layers lists the module's packages from the top down, as patterns of [path.Match].
// A package may import only those on a later line. Tests may import any.
var layers = []string{
	"cmd/* examples/* internal/acceptance internal/acceptance/* internal/jsoncall/testgrains",
	"internal/cli",
	"admin collections granarytest",
	"codegen gateway internal/ops internal/simcluster",
	".",
	"internal/silo internal/erase internal/jsoncall",
	"internal/router",
	"internal/balance internal/inspect internal/ordered",
	"internal/catalog",
	"internal/index internal/groupcommit",
	"internal/scheduler internal/reminder internal/shape internal/external internal/transfer",
	"internal/persist internal/directory internal/transport internal/telemetry store/storeurl",
	"internal/membership internal/fault internal/jsonmap directory/directorytest store/memory store/sqlite store/postgres store/redis",
	"directory placement internal/codec internal/authority internal/meter internal/generate internal/sim store/storetest store/internal/rules",
	"store internal/ident internal/keyspace internal/cursor internal/bloom internal/bubble internal/buffer internal/gopool internal/hostname internal/pause internal/testserver",
}

// depth returns the line of layers that holds the package in dir, or -1.
func depth(dir string) int {
	return slices.IndexFunc(layers, func(line string) bool {
		return slices.ContainsFunc(strings.Fields(line), func(pattern string) bool {
			matched, _ := path.Match(pattern, dir)
			return matched
		})
	})
}

func TestImportsPointDownward(t *testing.T) {
	for dir, files := range packages(t) {
		if depth(dir) < 0 {
			t.Errorf("%s is in no layer; add it to layers, above all that it imports", dir)
			continue
		}
		for name, file := range files {
			for _, spec := range file.Imports {
				rest, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
				if imported := path.Join(".", rest); ours && depth(imported) <= depth(dir) {
					t.Errorf("%s imports %s, which is not in a lower layer", name, spec.Path.Value)
				}
			}
		}
	}
}

func TestEachPackageHasOneDocComment(t *testing.T) {
	for dir, files := range packages(t) {
		var documented []string
		for name, file := range files {
			if file.Doc != nil {
				documented = append(documented, name)
			}
		}
		if len(documented) != 1 {
			t.Errorf("%s has a package comment in %v; want it in one file", dir, documented)
		}
	}
}

// packages returns the heads of the module's files, tests apart, by directory and path.
// Unlike go list it sees the files of every platform, and the test cache sees what it reads.
func packages(t *testing.T) map[string]map[string]*ast.File {
	t.Helper()
	root := os.DirFS("../../..")
	found := map[string]map[string]*ast.File{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, noModule := fs.Stat(root, name+"/go.mod")
			if noModule == nil || entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._") {
				return fs.SkipDir
			}
			return nil
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		dir := path.Dir(name)
		if found[dir] == nil {
			found[dir] = map[string]*ast.File{}
		}
		found[dir][name], err = parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly|parser.ParseComments)
		return err
	})
	if err != nil || found["internal/router"] == nil {
		t.Fatalf("reading the module: found %d packages: %v", len(found), err)
	}
	return found
}
