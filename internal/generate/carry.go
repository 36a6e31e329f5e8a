package generate

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// An obstacle is a part of a value that cannot travel in a call.
type obstacle struct {
	path string // such as order.Lines[i].done
	why  string // empty if the part's type does not compile
}

// obstacles finds, before the program runs, what the codec would refuse in a
// value of type t. It may miss a rare case, which the codec then reports, but
// must never refuse what the codec accepts.
func (gr *grain) obstacles(t types.Type, path string) []obstacle {
	w := carryWalk{grain: gr}
	w.visit(t, path, 0)
	return w.found
}

type carryWalk struct {
	*grain
	seen  typeutil.Map
	found []obstacle
}

// maxTypeDepth ends the walk of a generic type that expands for ever, which the
// compiler will reject.
const maxTypeDepth = 100

const skipAdvice = "tag the field `granary:\"-\"` to leave it behind"

func (w *carryWalk) visit(t types.Type, path string, depth int) {
	if _, named := types.Unalias(t).(*types.Named); depth > maxTypeDepth || named && w.seen.Set(t, true) != nil {
		return
	}
	if isRef(t) || isTime(t) || marshalsItself(t) {
		return
	}
	refuse := func(what, advice string) {
		if strings.Contains(path, ".") {
			advice += ", or " + skipAdvice
		}
		w.found = append(w.found, obstacle{path, fmt.Sprintf("is %s (%s); %s", what, w.typeString(t), advice)})
	}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		switch u.Kind() {
		case types.Invalid:
			w.found = append(w.found, obstacle{path: path})
		case types.UnsafePointer:
			refuse("an unsafe pointer", "use the value that it points to")
		default:
		}
	case *types.Chan:
		refuse("a channel", "use a slice, or a ref to call back")
	case *types.Signature:
		refuse("a function", "use a ref to call back")
	case *types.Interface:
		if ref := refOf(t); ref != nil {
			w.found = append(w.found, obstacle{path, fmt.Sprintf("is the grain interface %s; write %s", w.typeString(t), w.typeString(ref))})
		} else {
			refuse("an interface", "use a concrete type")
		}
	case *types.Pointer:
		w.visit(u.Elem(), path, depth+1)
	case *types.Slice:
		w.visit(u.Elem(), path+"[i]", depth+1)
	case *types.Array:
		w.visit(u.Elem(), path+"[i]", depth+1)
	case *types.Map:
		w.visit(u.Key(), path+"[key]", depth+1)
		w.visit(u.Elem(), path+"[k]", depth+1)
	case *types.Struct:
		w.visitFields(t, u, path, depth+1)
	}
}

func (w *carryWalk) visitFields(t types.Type, s *types.Struct, path string, depth int) {
	for i := range s.NumFields() {
		field := s.Field(i)
		fieldPath := path + "." + field.Name()
		switch {
		case field.Name() == "_" || reflect.StructTag(s.Tag(i)).Get("granary") == "-":
		case field.Exported() || field.Embedded():
			w.visit(field.Type(), fieldPath, depth)
		case field.Pkg() != w.pkg:
			// One is enough: the user may well be unable to change this type.
			w.found = append(w.found, obstacle{fieldPath, fmt.Sprintf(
				"is unexported; use another type than %s, or give it MarshalBinary and UnmarshalBinary methods", w.typeString(t))})
			return
		default:
			w.found = append(w.found, obstacle{fieldPath, fmt.Sprintf("is unexported; name it %s, or %s", exported(field.Name()), skipAdvice)})
		}
	}
}

// isTime reports whether t is time.Time, or a type defined as it.
func isTime(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	if !ok || s.NumFields() == 0 || s.Field(0).Pkg().Path() != "time" {
		return false
	}
	time := s.Field(0).Pkg().Scope().Lookup("Time")
	return time != nil && types.Identical(s, time.Type().Underlying())
}

// isRef reports whether t is a generated ref, or the stub of one.
func isRef(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	return ok && s.NumFields() == 1 && (s.Field(0).Name() == stubField || isType(s.Field(0).Type(), identPath, "Ref"))
}

// refOf returns the ref of t, if t is a grain's interface.
func refOf(t types.Type) types.Type {
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		if ref := named.Obj().Pkg().Scope().Lookup(refName(named.Obj().Name())); ref != nil && isRef(ref.Type()) {
			return ref.Type()
		}
	}
	return nil
}

// marshalsItself reports whether t has a pair of binary or text marshalers.
// Those of an embedded field do not count: they would carry that field alone.
func marshalsItself(t types.Type) bool {
	bytes := types.NewParam(0, nil, "", types.NewSlice(types.Typ[types.Byte]))
	err := types.NewParam(0, nil, "", errorType)
	has := func(name string, params, results *types.Tuple) bool {
		obj, index, _ := types.LookupFieldOrMethod(types.NewPointer(t), false, nil, name)
		fn, ok := obj.(*types.Func)
		return ok && len(index) == 1 && types.Identical(fn.Type(), types.NewSignatureType(nil, nil, nil, params, results, false))
	}
	hasPair := func(form string) bool {
		return has("Marshal"+form, nil, types.NewTuple(bytes, err)) && has("Unmarshal"+form, types.NewTuple(bytes), types.NewTuple(err))
	}
	return hasPair("Binary") || hasPair("Text")
}

// unnameable returns the part of t that code in package from cannot spell, or
// nil. There can be one only in a method embedded from another package.
func unnameable(t types.Type, from *types.Package) types.Type {
	var parts []types.Type
	switch t := t.(type) {
	case interface {
		types.Type
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		if pkg := t.Obj().Pkg(); pkg != nil && pkg != from && (!t.Obj().Exported() || !canImport(from, pkg)) {
			return t
		}
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, arg)
		}
	case *types.Map:
		parts = append(parts, t.Key(), t.Elem())
	case interface{ Elem() types.Type }:
		parts = append(parts, t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			if !field.Exported() && field.Pkg() != from {
				return t
			}
			parts = append(parts, field.Type())
		}
	}
	for _, part := range parts {
		if hidden := unnameable(part, from); hidden != nil {
			return hidden
		}
	}
	return nil
}

// canImport applies Go's rule for internal packages.
func canImport(from, pkg *types.Package) bool {
	path := "/" + pkg.Path() + "/"
	i := strings.LastIndex(path, "/internal/")
	return i < 0 || i > 0 && strings.HasPrefix("/"+strings.TrimSuffix(from.Path(), "_test")+"/", path[:i+1])
}
