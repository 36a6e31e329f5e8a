package manual

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/granary/granary/internal/generate"
)

var (
	notCompiled = regexp.MustCompile(`^<!-- not compiled: .+ -->$`)
	looksLikeGo = regexp.MustCompile(`(?m)^(func|type|package) \w| := `)
)

func TestCodeCompiles(t *testing.T) {
	dependOnSources(t)
	dir := t.TempDir()
	write := func(path, text string) {
		path = filepath.Join(dir, path)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	// A user's module, with Granary's own requirements so that nothing is fetched.
	write("go.mod", strings.Replace(read(t, root(t), "go.mod"), "module "+module, "module example.com/manual", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root(t)))
	write("go.sum", read(t, root(t), "go.sum"))

	preludes := map[string]string{}
	for _, file := range txtar.Parse([]byte(read(t, "testdata/preludes.txtar"))).Files {
		preludes[file.Name] = string(file.Data)
	}
	for _, p := range readPages(t) {
		for name, text := range p.goFiles(t, preludes["every page"]+preludes[p.path]) {
			write(filepath.Join(strings.TrimSuffix(p.path, ".md"), name), text)
		}
	}

	t.Chdir(dir)
	t.Setenv("GOWORK", "off")
	var mistakes strings.Builder
	if generate.Main([]string{"./..."}, &mistakes) != 0 {
		t.Fatalf("granarygen:\n%s", &mistakes)
	}
	typeCheck(t)
	if out := goCommand(t, "test", "-vet=off", "./docs/tutorial"); !strings.HasPrefix(out, "ok") {
		t.Errorf("the tutorial's tests did not run:\n%s", out)
	}
}

// typeCheck checks the packages of the current module against their compiled
// imports. Making machine code of them too would take many times as long.
func typeCheck(t *testing.T) {
	t.Helper()
	lines := func(args ...string) []string {
		return strings.FieldsFunc(goCommand(t, args...), func(r rune) bool { return r == '\n' })
	}
	exports := map[string]string{}
	imported := lines("list", "-f", `{{join .Imports "\n"}}`, "./...")
	for _, line := range lines(append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, imported...)...) {
		pkg, file, _ := strings.Cut(line, " ")
		exports[pkg] = file
	}
	positions := token.NewFileSet()
	config := types.Config{
		Importer: importer.ForCompiler(positions, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) }),
		Error:    func(err error) { t.Error(err) },
	}
	for _, line := range lines("list", "-f", "{{.Dir}}{{range .GoFiles}}\t{{.}}{{end}}", "./...") {
		dir, names, _ := strings.Cut(line, "\t")
		var files []*ast.File
		for name := range strings.SplitSeq(names, "\t") {
			file, err := parser.ParseFile(positions, filepath.Join(dir, name), nil, parser.SkipObjectResolution)
			check(t, err)
			files = append(files, file)
		}
		if _, err := config.Check(dir, positions, files, nil); err != nil {
			t.Log("a name that a page need not show belongs in testdata/preludes.txtar")
		}
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s%s", args[0], err, out, &stderr)
	}
	return string(out)
}

// dependOnSources lists the repository's folders. The test cache cannot see what a
// child process reads, and would otherwise keep a pass after the API has changed.
func dependOnSources(t *testing.T) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(root(t)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}))
}

// goFiles returns the files of the page's package, by name.
func (p page) goFiles(t *testing.T, prelude string) map[string]string {
	t.Helper()
	files := map[string]string{}
	source := filepath.Join(root(t), p.path)
	for _, b := range p.blocks {
		var err error
		switch {
		case notCompiled.MatchString(b.above):
		case b.language != "go":
			if looksLikeGo.MatchString(b.text) {
				t.Errorf("%s:%d: the block looks like Go; open it with ```go", p.path, b.line)
			}
		case strings.HasSuffix(b.label, ".go"):
			if p.path != "docs/tutorial.md" && strings.HasSuffix(b.label, "_test.go") {
				t.Errorf("%s:%d: only the tutorial's test files are checked; drop the label", p.path, b.line)
			}
			if files[b.label] != "" {
				t.Errorf("%s:%d: a second %s would hide the first", p.path, b.line, b.label)
			}
			files[b.label] = fmt.Sprintf("//line %s:%d\n%s", source, b.line, b.text)
		default:
			files["prelude.go"], err = complete(prelude, "prelude", 2)
			check(t, err)
			files[fmt.Sprintf("line%d.go", b.line)], err = complete(b.text, source, b.line)
			check(t, err)
		}
	}
	return files
}
