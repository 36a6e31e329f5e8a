package generate

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/packages"
)

// An exportedError is an error value or type that keeps its identity across
// the wire.
type exportedError struct {
	types.Object
	pointer bool // for a type T: it is *T that implements error
}

// findErrors lists the errors of out's package, and of the packages whose
// interfaces its grains embed.
func (g *generator) findErrors(out *output) error {
	pkgs := []*types.Package{out.pkg}
	for _, gr := range out.grains {
		for _, pkg := range gr.embedded {
			if canImport(out.pkg, pkg) && !slices.Contains(pkgs, pkg) {
				pkgs = append(pkgs, pkg)
			}
		}
	}
	for _, pkg := range pkgs {
		// Of an indirect import, only the types in use have been read.
		if !pkg.Complete() {
			loaded, err := packages.Load(&packages.Config{Mode: packages.NeedTypes, BuildFlags: g.buildFlags, Fset: g.fset}, pkg.Path())
			if err != nil {
				return err
			}
			pkg = loaded[0].Types
		}
		for _, name := range pkg.Scope().Names() {
			if e, ok := asError(pkg.Scope().Lookup(name)); ok && g.isAlwaysBuiltWith(out, e.Object) {
				out.errors = append(out.errors, e)
			}
		}
	}
	return nil
}

// isAlwaysBuiltWith reports whether obj exists in every build that has out.
func (g *generator) isAlwaysBuiltWith(out *output, obj types.Object) bool {
	file, _ := g.declaringFile(obj)
	return file != nil && (!file.isConditional() || outputPath(file) == out.path)
}

func asError(obj types.Object) (exportedError, bool) {
	t := obj.Type()
	if !obj.Exported() || isInvalid(t) {
		return exportedError{}, false
	}
	if _, isTypeName := obj.(*types.TypeName); !isTypeName {
		return exportedError{Object: obj}, implementsError(t)
	}
	if generic, ok := t.(interface{ TypeParams() *types.TypeParamList }); types.IsInterface(t) || ok && generic.TypeParams().Len() > 0 {
		return exportedError{}, false
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && named != t && named.TypeArgs().Len() == 0 {
		if target := named.Obj(); target.Pkg() == obj.Pkg() && target.Exported() {
			return exportedError{}, false // a second name for a type that is listed already
		}
	}
	if implementsError(t) {
		return exportedError{Object: obj}, true
	}
	return exportedError{Object: obj, pointer: true}, implementsError(types.NewPointer(t))
}

// implementsError avoids types.Implements, which says yes when in doubt about
// a type that does not compile.
func implementsError(t types.Type) bool {
	method := types.NewMethodSet(t).Lookup(nil, "Error")
	return method != nil && types.Identical(method.Type(), errorType.Underlying().(*types.Interface).Method(0).Type())
}
