package generate

import (
	"errors"
	"go/ast"
	"go/build"
	"go/build/constraint"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A sourceFile is what syntax alone tells about one of the user's files.
type sourceFile struct {
	path   string
	fset   *token.FileSet
	syntax *ast.File

	grains  []grainDecl
	methods map[methodSite]methodDecl // of every interface, since a grain may embed it

	syntaxErrors mistakes
	mistakes     mistakes // in directives
}

// A grainDecl is a type marked //granary:grain.
type grainDecl struct {
	spec       *ast.TypeSpec
	directive  token.Position
	key        string // a type expression
	storedName string
}

// A methodSite finds a method's declaration from its type information, which
// has no column when it comes from a compiled package.
type methodSite struct {
	line int
	name string
}

type methodDecl struct {
	doc    string
	traits traits
}

// file returns the parsed file at path.
func (g *generator) file(path string) *sourceFile {
	if f, ok := g.files[path]; ok {
		return f
	}
	src, err := os.ReadFile(path)
	f := parseSource(path, src)
	if err != nil {
		f.syntaxErrors = mistakes{{token.Position{Filename: path}, err.Error()}}
	}
	g.files[path] = f
	return f
}

// declaringFile returns the file and line that declare obj, or nil.
func (g *generator) declaringFile(obj types.Object) (*sourceFile, int) {
	pkg := g.listed[obj.Pkg().Path()]
	if pkg == nil {
		return nil, 0
	}
	// Only cgo's output needs its line directives to lead back to the source.
	for _, adjusted := range []bool{false, true} {
		pos := g.fset.PositionFor(obj.Pos(), adjusted)
		// A compiled package may record any directory, under -trimpath.
		path := filepath.Join(pkg.Dir, filepath.Base(pos.Filename))
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			return g.file(path), pos.Line
		}
	}
	return nil, 0
}

func parseSource(path string, src []byte) *sourceFile {
	f := &sourceFile{path: path, fset: token.NewFileSet(), methods: map[methodSite]methodDecl{}}
	var err error
	f.syntax, err = parser.ParseFile(f.fset, path, string(src), parser.ParseComments|parser.SkipObjectResolution)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		for _, e := range list {
			f.syntaxErrors.add(e.Pos, "%s", e.Msg)
		}
	}
	f.readDirectives()
	return f
}

func (f *sourceFile) position(n ast.Node) token.Position { return f.fset.Position(n.Pos()) }

func (f *sourceFile) packageName() string { return f.syntax.Name.Name }

func (f *sourceFile) isTest() bool { return strings.HasSuffix(f.path, "_test.go") }

func (f *sourceFile) isExternalTest() bool {
	return f.isTest() && strings.HasSuffix(f.packageName(), "_test")
}

// buildLine returns the file's //go:build line, if it has one.
func (f *sourceFile) buildLine() string {
	for _, group := range f.syntax.Comments {
		for _, c := range group.List {
			if c.Pos() < f.syntax.Package && constraint.IsGoBuild(c.Text) {
				return c.Text
			}
		}
	}
	return ""
}

// isConditional reports whether some builds leave the file out, because of a
// //go:build line or a name such as x_linux.go.
func (f *sourceFile) isConditional() bool {
	nowhere := build.Context{
		GOOS: "none", GOARCH: "none", Compiler: "gc",
		OpenFile: func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("package p")), nil },
	}
	everywhere, _ := nowhere.MatchFile(filepath.Split(f.path))
	return !everywhere || f.buildLine() != ""
}

// declared returns the identifiers that the file adds to its package's scope.
func (f *sourceFile) declared() []*ast.Ident {
	var names []*ast.Ident
	for _, decl := range f.syntax.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				names = append(names, decl.Name)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					names = append(names, spec.Name)
				case *ast.ValueSpec:
					names = append(names, spec.Names...)
				}
			}
		}
	}
	return names
}
