package generate

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/granary/granary/internal/ident"
)

// refMembers are the names that every ref has, whatever its grain.
var refMembers = []string{"Key", "ID", "IsZero", "String", "ref"}

type method struct {
	*types.Func
	methodDecl
}

// params returns the parameters after the context.
func (m method) params() []*types.Var {
	return slices.Collect(m.Signature().Params().Variables())[1:]
}

// results returns the results before the error.
func (m method) results() []*types.Var {
	all := slices.Collect(m.Signature().Results().Variables())
	return all[:len(all)-1]
}

// collectMethods returns the methods of the interface t, declared at pos: the
// embedded ones, then its own, each in source order. Declaring an embedded
// method again replaces its directives.
func (g *generator) collectMethods(gr *grain, t types.Type, pos token.Position) []method {
	if named, ok := types.Unalias(t).(*types.Named); ok {
		pos = g.positionFor(gr, named.Obj())
		gr.embeds(named.Obj().Pkg())
	}
	iface, ok := t.Underlying().(*types.Interface)
	if !ok {
		g.reportInvalid(gr, pos, "an interface embedded in "+gr.name)
		return nil
	}

	var own []method
	for fn := range iface.ExplicitMethods() {
		gr.embeds(fn.Pkg())
		own = append(own, method{fn, g.declarationOf(gr, fn)})
	}
	slices.SortStableFunc(own, func(a, b method) int {
		return cmp.Compare(g.fset.Position(a.Pos()).Line, g.fset.Position(b.Pos()).Line)
	})

	var inherited []method
	for embedded := range iface.EmbeddedTypes() {
		for _, m := range g.collectMethods(gr, embedded, pos) {
			same := func(other method) bool { return other.Id() == m.Id() }
			if slices.ContainsFunc(own, same) {
				continue
			}
			if i := slices.IndexFunc(inherited, same); i < 0 {
				inherited = append(inherited, m)
			} else if inherited[i].traits != m.traits {
				g.mistakes.add(pos, "%s embeds %s twice, with different directives; declare it here too, beneath those that apply:\n\t%s",
					gr.name, m.Name(), gr.declaration(m.Name(), m.Signature()))
			}
		}
	}
	return append(inherited, own...)
}

func (gr *grain) embeds(pkg *types.Package) {
	if pkg != nil && pkg != gr.pkg && !slices.Contains(gr.embedded, pkg) {
		gr.embedded = append(gr.embedded, pkg)
	}
}

// declarationOf finds the comment and directives of fn, in whichever package.
func (g *generator) declarationOf(gr *grain, fn *types.Func) methodDecl {
	if fn.Pkg() == nil {
		return methodDecl{} // error's Error
	}
	if file, line := g.declaringFile(fn); file != nil {
		if decl, ok := file.methods[methodSite{line, fn.Name()}]; ok {
			g.mistakes = append(g.mistakes, file.mistakes...)
			return decl
		}
	}
	g.mistakes.add(gr.pos, "the source of %s was not found, so its directives are unknown; declare it in %s too:\n\t%s",
		fn.FullName(), gr.name, gr.declaration(fn.Name(), fn.Signature()))
	return methodDecl{}
}

// positionFor returns where to report a mistake about obj: at obj if it is in
// the grain's package, or else at the grain, which the user is able to change.
func (g *generator) positionFor(gr *grain, obj types.Object) token.Position {
	if obj.Pkg() != gr.pkg {
		return gr.pos
	}
	return g.fset.Position(obj.Pos())
}

func (g *generator) checkMethod(gr *grain, m method) {
	pos, title := g.positionFor(gr, m.Func), gr.name+"."+m.Name()
	sig := m.Signature()
	if slices.Contains(refMembers, m.Name()) {
		g.mistakes.add(pos, "%s clashes with the %s that %s has already; rename it:\n\t%s",
			title, m.Name(), refName(gr.name), gr.declaration("Get"+capitalize(m.Name()), repaired(sig)))
		return
	}
	if !m.Exported() && m.Pkg() != gr.pkg {
		g.mistakes.add(pos, "%s is unexported in package %s, so no ref can implement it; export it", title, m.Pkg().Name())
		return
	}
	if err := ident.CheckName(m.Name()); err != nil {
		g.mistakes.add(pos, "%s cannot be called by its name: %v", title, err)
	}

	params, results := slices.Collect(sig.Params().Variables()), slices.Collect(sig.Results().Variables())
	invalid := slices.ContainsFunc(slices.Concat(params, results), func(v *types.Var) bool { return isInvalid(v.Type()) })
	var lacks []string
	if len(params) == 0 || !isContext(params[0]) {
		lacks = append(lacks, "take a context.Context first")
	}
	if len(results) == 0 || !isError(results[len(results)-1]) {
		lacks = append(lacks, "return an error last")
	}
	switch {
	case len(lacks) > 0 && invalid: // perhaps the context or the error; reported below
	case len(lacks) > 0:
		g.mistakes.add(pos, "%s must %s; write\n\t%s", title, strings.Join(lacks, " and "), gr.declaration(m.Name(), repaired(sig)))
	case m.traits.oneWay && len(results) > 1:
		bare := types.NewSignatureType(nil, nil, nil, sig.Params(), nil, sig.Variadic())
		g.mistakes.add(pos, "%s is oneway, so nobody receives its results; remove the directive, or write\n\t%s",
			title, gr.declaration(m.Name(), repaired(bare)))
	}

	if i := slices.IndexFunc(params, isContext); i >= 0 {
		params[i] = nil
	}
	for i, v := range slices.Backward(results) {
		if isError(v) {
			results[i] = nil
			break
		}
	}
	g.checkValues(gr, title, "parameter", params)
	g.checkValues(gr, title, "result", results)
}

// checkValues checks that each of values, unless nil, can be part of a call.
func (g *generator) checkValues(gr *grain, title, role string, values []*types.Var) {
	for i, v := range values {
		if v == nil {
			continue
		}
		pos, what, root := g.positionFor(gr, v), fmt.Sprintf("%s %d of %s", role, i+1, title), role
		if isNamed(v) {
			what, root = fmt.Sprintf("%s %s of %s", role, v.Name(), title), v.Name()
		}
		if hidden := unnameable(v.Type(), gr.pkg); hidden != nil {
			g.mistakes.add(pos, "%s uses %s, which package %s cannot refer to; export the type from a package that it can import",
				what, gr.typeString(hidden), gr.pkg.Name())
		}
		for _, o := range gr.obstacles(v.Type(), root) {
			if o.why != "" {
				g.mistakes.add(pos, "%s cannot be carried: %s %s", what, o.path, o.why)
			} else {
				g.reportInvalid(gr, pos, fmt.Sprintf("the type of %s in %s", o.path, title))
			}
		}
	}
}

// repaired returns sig with a context first and an error last.
func repaired(sig *types.Signature) *types.Signature {
	params := slices.DeleteFunc(slices.Collect(sig.Params().Variables()), isContext)
	results := slices.DeleteFunc(slices.Collect(sig.Results().Variables()), isError)
	ctxName, errName := "ctx", ""
	if len(params) > 0 && params[0].Name() == "" {
		ctxName = ""
	}
	if len(results) > 0 && results[0].Name() != "" {
		errName = "err"
	}
	context := types.NewNamed(types.NewTypeName(token.NoPos, types.NewPackage("context", "context"), "Context", nil), types.NewInterfaceType(nil, nil), nil)
	params = slices.Insert(params, 0, types.NewParam(token.NoPos, nil, ctxName, context))
	results = append(results, types.NewParam(token.NoPos, nil, errName, errorType))
	return types.NewSignatureType(nil, nil, nil, types.NewTuple(params...), types.NewTuple(results...), sig.Variadic())
}

// declaration returns a method as the user would write it in the grain.
func (gr *grain) declaration(name string, sig *types.Signature) string {
	return name + strings.TrimPrefix(gr.typeString(sig), "func")
}

func (gr *grain) typeString(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == gr.pkg {
			return ""
		}
		return pkg.Name()
	})
}

var errorType = types.Universe.Lookup("error").Type()

func isError(v *types.Var) bool { return types.Identical(v.Type(), errorType) }

func isContext(v *types.Var) bool { return isType(v.Type(), "context", "Context") }

func isNamed(v *types.Var) bool { return v.Name() != "" && v.Name() != "_" }

func isInvalid(t types.Type) bool { return t.Underlying() == types.Typ[types.Invalid] }

func isType(t types.Type, pkgPath, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == pkgPath
}
