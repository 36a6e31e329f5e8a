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
	pointer bool // for a type T: this stands for *T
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
			obj := pkg.Scope().Lookup(name)
			if forms := errorForms(obj); len(forms) > 0 && g.isAlwaysBuiltWith(out, obj) {
				out.errors = append(out.errors, forms...)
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

// errorForms returns the ways in which obj is an error. A type with a value
// receiver has two, since methods return T{} and &T{} alike.
func errorForms(obj types.Object) (forms []exportedError) {
	typeName, isTypeName := obj.(*types.TypeName)
	if !obj.Exported() || isTypeName && !isOwnConcreteType(typeName) {
		return nil
	}
	if implementsError(obj.Type()) {
		forms = append(forms, exportedError{Object: obj})
	}
	if isTypeName && implementsError(types.NewPointer(obj.Type())) {
		forms = append(forms, exportedError{Object: obj, pointer: true})
	}
	return forms
}

// isOwnConcreteType rules out interfaces, generic types, and aliases of types
// that the package also exports under their own names.
func isOwnConcreteType(obj *types.TypeName) bool {
	t := obj.Type()
	if generic, ok := t.(interface{ TypeParams() *types.TypeParamList }); types.IsInterface(t) || ok && generic.TypeParams().Len() > 0 {
		return false
	}
	target, ok := types.Unalias(t).(*types.Named)
	return !obj.IsAlias() || !ok || target.TypeArgs().Len() > 0 || target.Obj().Pkg() != obj.Pkg() || !target.Obj().Exported()
}

// implementsError avoids types.Implements, which says yes when in doubt about
// a type that does not compile.
func implementsError(t types.Type) bool {
	method := types.NewMethodSet(t).Lookup(nil, "Error")
	return method != nil && types.Identical(method.Type(), errorType.Underlying().(*types.Interface).Method(0).Type())
}
