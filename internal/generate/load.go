package generate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A folder is a package to generate for, together with its tests.
type folder struct {
	dir        string
	importPath string
	variants   []*packages.Package // the package, with its tests, and its external tests
	active     []*sourceFile       // the user's files in this build
	excluded   []*sourceFile       // those that build constraints leave out
	generated  []string            // paths of earlier output
}

// list finds the packages that patterns name and parses their files.
func (g *generator) list(patterns []string) ([]*folder, error) {
	roots, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps |
			packages.NeedModule | packages.NeedForTest,
		BuildFlags: g.buildFlags,
		Tests:      true,
	}, patterns...)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("no packages match %q", patterns)
	}
	for pkg := range packages.Postorder(roots) {
		g.listed[pkg.PkgPath] = pkg
	}

	var folders []*folder
	byDir := map[string]*folder{}
	for _, pkg := range roots {
		switch {
		case pkg.Name == "main" && strings.HasSuffix(pkg.ID, ".test"):
			continue // the test binary
		case pkg.PkgPath == "command-line-arguments":
			return nil, errors.New("the arguments are files; name their packages instead")
		case len(pkg.GoFiles)+len(pkg.IgnoredFiles) == 0 && len(pkg.Errors) > 0:
			return nil, errors.New(pkg.Errors[0].Msg)
		case !isEditable(pkg):
			return nil, fmt.Errorf("package %s is not part of this module or workspace", pkg.PkgPath)
		}
		f := byDir[pkg.Dir]
		if f == nil {
			f = &folder{dir: pkg.Dir, importPath: pkg.PkgPath}
			byDir[pkg.Dir] = f
			folders = append(folders, f)
		}
		if pkg.ForTest != "" {
			f.importPath = pkg.ForTest
		}
		f.variants = append(f.variants, pkg)
	}
	for _, f := range folders {
		if err := g.readFolder(f); err != nil {
			return nil, err
		}
	}
	return folders, nil
}

// isEditable reports whether pkg is the user's, rather than a download.
func isEditable(pkg *packages.Package) bool {
	m := pkg.Module
	return m != nil && (m.Main || m.Replace != nil && m.Replace.Version == "")
}

func (g *generator) readFolder(f *folder) error {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(f.dir, name)
		switch {
		case entry.IsDir() || filepath.Ext(name) != ".go" || name[0] == '.' || name[0] == '_':
		case isGenerated(path):
			f.generated = append(f.generated, path)
		case slices.ContainsFunc(f.variants, func(pkg *packages.Package) bool { return slices.Contains(pkg.GoFiles, path) }):
			f.active = append(f.active, g.file(path))
		default:
			f.excluded = append(f.excluded, g.file(path))
		}
	}
	return nil
}

// typeCheck loads the folders that declare grains, and returns the package of
// each of their files, by path.
//
// Generated files are hidden from the build, and a stub stands in for each ref.
// The user's other packages with grains get the same treatment, since go
// generate may not have reached them yet. All else comes from export data.
func (g *generator) typeCheck(folders []*folder) (map[string]*packages.Package, error) {
	var declaring []*packages.Package
	patterns, hidden, tests := map[string]bool{}, map[string]string{}, false
	for _, f := range folders {
		for _, file := range f.active {
			if len(file.grains) > 0 {
				patterns[f.importPath] = true
				declaring = append(declaring, f.variants...)
				tests = tests || file.isTest()
			}
		}
		for _, path := range f.generated {
			hidden[path] = ""
		}
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	for pkg := range packages.Postorder(declaring) {
		if isEditable(pkg) && !slices.Contains(declaring, pkg) && slices.ContainsFunc(pkg.GoFiles, g.declaresGrain) {
			patterns[pkg.PkgPath] = true
			for _, path := range pkg.GoFiles {
				if isGenerated(path) {
					hidden[path] = ""
				}
			}
		}
	}

	// Config.Overlay would turn export data off; the go command's flag does not.
	overlay, err := writeOverlay(hidden)
	if err != nil {
		return nil, err
	}
	defer os.Remove(overlay)
	roots, err := packages.Load(&packages.Config{
		Mode:       packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedTypes | packages.NeedSyntax,
		BuildFlags: append([]string{"-overlay=" + overlay}, g.buildFlags...),
		Tests:      tests,
		Fset:       g.fset,
		ParseFile:  parseDeclarations,
	}, slices.Sorted(maps.Keys(patterns))...)
	if err != nil {
		return nil, err
	}

	checked := map[string]*packages.Package{}
	for _, pkg := range roots {
		for _, path := range pkg.GoFiles {
			// Where two variants share a file, the smaller is the one without tests.
			if other := checked[path]; other == nil || len(pkg.GoFiles) < len(other.GoFiles) {
				checked[path] = pkg
			}
		}
	}
	for pkg := range packages.Postorder(roots) {
		for _, e := range pkg.TypeErrors {
			if !strings.HasPrefix(e.Msg, "\t") { // not a footnote to the one before
				g.typeErrors.add(g.fset.Position(e.Pos), "%s", e.Msg)
			}
		}
	}
	return checked, nil
}

func (g *generator) declaresGrain(path string) bool {
	src, _ := os.ReadFile(path) // the go command reports an unreadable file
	return bytes.Contains(src, []byte(grainDirective)) && len(g.file(path).grains) > 0
}

// writeOverlay returns a temporary file for the go command's -overlay flag.
func writeOverlay(replace map[string]string) (string, error) {
	file, err := os.CreateTemp("", "granarygen-*.json")
	if err != nil {
		return "", err
	}
	err = json.NewEncoder(file).Encode(struct{ Replace map[string]string }{replace})
	return file.Name(), errors.Join(err, file.Close())
}

// stubField is the only field of a stub ref.
const stubField = "granarygenStub"

// parseDeclarations parses a file for the type checker: with a stub for the ref
// of each grain, and without function bodies, which no signature depends on.
func parseDeclarations(fset *token.FileSet, path string, src []byte) (*ast.File, error) {
	if isGenerated(path) {
		return parser.ParseFile(fset, path, src, parser.PackageClauseOnly)
	}
	if bytes.Contains(src, []byte("grain")) { // also within a misspelt directive
		for _, decl := range parseSource(path, src).grains {
			// Like the real ref, the stub is not comparable.
			src = fmt.Appendf(slices.Clip(src), "\ntype %s struct{ %s [0]func() }", refName(decl.spec.Name.Name), stubField)
		}
	}
	file, err := parser.ParseFile(fset, path, src, parser.SkipObjectResolution)
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil {
			fn.Body.List = nil
		}
	}
	return file, err
}
