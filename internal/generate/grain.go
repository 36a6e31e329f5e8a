package generate

import (
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/tools/go/packages"
)

// A grain describes one marked interface.
type grain struct {
	name       string
	storedName string
	pos        token.Position
	pkg        *types.Package
	key        types.Type
	methods    []method
	embedded   []*types.Package // the other packages whose interfaces it embeds
	broken     bool             // its declaration has type errors, already reported
}

// publicNames are the generated names that users write, which therefore cannot
// give way to another declaration.
func (gr *grain) publicNames() []string {
	return []string{refName(gr.name), funcName("Get", gr.name), funcName("Host", gr.name)}
}

// describe returns the files to generate in f, and records f's mistakes.
func (g *generator) describe(f *folder, checked map[string]*packages.Package) ([]*output, error) {
	var outputs []*output
	scopes := map[string]*packageScope{} // by package name: external tests have their own
	byStoredName := map[string]*grain{}
	for _, file := range f.active {
		g.mistakes = append(g.mistakes, file.mistakes...)
		if len(file.grains) == 0 {
			continue
		}
		pkg := checked[file.path]
		if pkg == nil || pkg.Name != file.packageName() {
			g.mistakes.add(file.position(file.syntax.Name), "package %s cannot be loaded; go vet %s says why", file.packageName(), f.importPath)
			continue
		}
		if scopes[pkg.Name] == nil {
			scopes[pkg.Name] = newPackageScope(f, pkg.Name)
		}
		path := outputPath(file)
		i := slices.IndexFunc(outputs, func(out *output) bool { return out.path == path })
		if i < 0 {
			i = len(outputs)
			outputs = append(outputs, &output{path: path, buildLine: file.buildLine(), pkg: pkg.Types, scope: scopes[pkg.Name]})
			if _, err := os.Lstat(path); err == nil && !slices.Contains(f.generated, path) {
				g.mistakes.add(token.Position{Filename: path, Line: 1, Column: 1},
					"granarygen did not write %s and will not overwrite it; rename or delete it", filepath.Base(path))
			}
		}
		for _, decl := range file.grains {
			gr := g.describeGrain(decl, file, f, pkg)
			if gr == nil {
				continue
			}
			if other := byStoredName[gr.storedName]; other != nil {
				g.mistakes.add(decl.directive, "%s and %s (%s) would both be stored as %q; give one another name:\n\t%s name=%s2",
					gr.name, other.name, shorten(other.pos), gr.storedName, grainDirective, gr.storedName)
			}
			byStoredName[gr.storedName] = gr
			outputs[i].grains = append(outputs[i].grains, gr)
		}
	}

	g.reservePublicNames(f, outputs)
	for _, out := range outputs {
		if err := g.findErrors(out); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func (g *generator) reservePublicNames(f *folder, outputs []*output) {
	type qualified struct{ pkg, name string }
	owners := map[qualified]*grain{}
	for _, out := range outputs {
		for _, gr := range out.grains {
			for _, name := range gr.publicNames() {
				if other := owners[qualified{out.pkg.Name(), name}]; other != nil {
					g.mistakes.add(gr.pos, "grains %s and %s both need the name %s; rename one", other.name, gr.name, name)
				}
				owners[qualified{out.pkg.Name(), name}] = gr
				out.scope.declared[name] = true
			}
		}
	}
	for _, file := range f.active {
		for _, name := range file.declared() {
			if gr := owners[qualified{file.packageName(), name.Name}]; gr != nil {
				g.mistakes.add(file.position(name), "%s is generated for grain %s; rename this declaration", name.Name, gr.name)
			}
		}
	}
}

// describeGrain returns nil if decl is too wrong to look into.
func (g *generator) describeGrain(decl grainDecl, file *sourceFile, f *folder, pkg *packages.Package) *grain {
	spec := decl.spec
	gr := &grain{name: spec.Name.Name, storedName: decl.storedName, pos: file.position(spec), pkg: pkg.Types}
	gr.key = g.resolveKey(decl, append([]*sourceFile{file}, f.active...), pkg)

	gr.broken = g.reportTypeErrors(gr.pos, file.fset.Position(spec.End()).Line)
	obj, ok := pkg.Types.Scope().Lookup(gr.name).(*types.TypeName)
	switch {
	case !ok:
		g.mistakes.add(gr.pos, "a grain needs a name of its own; write\n\ttype Name interface { ... }")
	case spec.TypeParams != nil:
		g.mistakes.add(gr.pos, "grain %s is generic; remove its directive and mark an instance:\n\t%s\n\ttype Int%[1]s interface{ %[1]s[int] }", gr.name, grainDirective)
	case !types.IsInterface(obj.Type()):
		if !gr.broken {
			g.mistakes.add(gr.pos, "grain %s is not an interface; mark the interface that callers use:\n\t%s\n\ttype %s interface { ... }", gr.name, grainDirective, exported(gr.name))
		}
	case !obj.Type().Underlying().(*types.Interface).IsMethodSet():
		g.mistakes.add(gr.pos, "grain %s is a type constraint; leave only methods and embedded interfaces in it", gr.name)
	default:
		gr.methods = g.collectMethods(gr, obj.Type(), gr.pos)
		for _, m := range gr.methods {
			g.checkMethod(gr, m)
		}
		return gr
	}
	return nil
}

// reportTypeErrors passes on what the type checker said from the line of start
// to lastLine. Its other complaints are expected without the generated code.
func (g *generator) reportTypeErrors(start token.Position, lastLine int) (found bool) {
	for _, e := range g.typeErrors {
		if e.pos.Filename == start.Filename && start.Line <= e.pos.Line && e.pos.Line <= lastLine {
			g.mistakes = append(g.mistakes, e)
			found = true
		}
	}
	return found
}

// reportInvalid explains an invalid type at pos. The type checker is silent
// there if the cause lies elsewhere, such as in an import.
func (g *generator) reportInvalid(gr *grain, pos token.Position, what string) {
	if !gr.broken && !g.reportTypeErrors(pos, pos.Line) {
		g.mistakes.add(pos, "%s does not compile; check its declaration, and the imports that it needs", what)
	}
}
