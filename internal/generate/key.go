package generate

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strconv"

	"golang.org/x/tools/go/packages"
)

// resolveKey returns the type that decl's key option names, looking for its
// package qualifiers in the imports of each file in turn.
func (g *generator) resolveKey(decl grainDecl, files []*sourceFile, pkg *packages.Package) types.Type {
	key, err := evalType(decl.key, files, pkg)
	if err == nil && isKey(key) {
		return key
	}
	why := "it is not a key type"
	if typeErr, ok := errors.AsType[types.Error](err); ok {
		why = typeErr.Msg
	}
	g.mistakes.add(decl.directive, "%s cannot have the key %s: %s; write one of these, or a type defined as one of the first three:"+
		"\n\tkey=string\n\tkey=int64\n\tkey=granary.UUID\n\tkey=granary.Compound[int64]\n\tkey=granary.Compound[granary.UUID]",
		decl.spec.Name.Name, decl.key, why)
	return nil
}

// evalType evaluates a type expression in a scratch package that holds just
// the names that it uses.
func evalType(text string, files []*sourceFile, pkg *packages.Package) (types.Type, error) {
	expr, err := parser.ParseExpr(text)
	if err != nil {
		return nil, err
	}
	scratch := types.NewPackage("scratch", "scratch")
	for n := range ast.Preorder(expr) {
		if id, ok := n.(*ast.Ident); ok {
			if imported := findImport(id.Name, files, pkg); imported != nil {
				scratch.Scope().Insert(types.NewPkgName(token.NoPos, scratch, id.Name, imported))
			} else if obj := pkg.Types.Scope().Lookup(id.Name); obj != nil {
				scratch.Scope().Insert(obj)
			}
		}
	}
	result, err := types.Eval(token.NewFileSet(), scratch, token.NoPos, text)
	if err != nil || !result.IsType() {
		return types.Typ[types.Invalid], err
	}
	return result.Type, nil
}

func findImport(name string, files []*sourceFile, pkg *packages.Package) *types.Package {
	for _, file := range files {
		for _, spec := range file.syntax.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			imported := pkg.Imports[path]
			if imported == nil {
				continue
			}
			// A blank import is how to name a package that only a directive uses.
			if named := spec.Name != nil && spec.Name.Name != "_"; named && spec.Name.Name == name || !named && imported.Name == name {
				return imported.Types
			}
		}
	}
	if name == "granary" {
		return granaryKeys()
	}
	return nil
}

// granaryKeys stands in for package granary where it is not imported.
func granaryKeys() *types.Package {
	const src = `package granary
		type UUID [16]byte
		type Compound[T any] struct { ID T; Ext string }`
	fset := token.NewFileSet()
	file, _ := parser.ParseFile(fset, "", src, 0)
	pkg, _ := new(types.Config).Check(granaryPath, fset, []*ast.File{file}, nil)
	return pkg
}

func isKey(t types.Type) bool {
	if isType(t, granaryPath, "Compound") {
		id := t.Underlying().(*types.Struct).Field(0).Type()
		return types.Identical(id, types.Typ[types.Int64]) || isUUID(id)
	}
	u := t.Underlying()
	return types.Identical(u, types.Typ[types.String]) || types.Identical(u, types.Typ[types.Int64]) || isUUID(u)
}

func isUUID(t types.Type) bool {
	return types.Identical(t.Underlying(), types.NewArray(types.Typ[types.Byte], 16))
}
