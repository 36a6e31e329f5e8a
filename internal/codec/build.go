package codec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

const skipRemedy = "tag its field `granary:\"-\"` to leave it out"

// A builder makes the nodes of one plan.
type builder struct {
	byType map[reflect.Type]*node
	all    []*node

	// For an error type: the package whose unexported fields are carried,
	// the struct whose causes and uncarriable fields are left out, and those causes.
	trusted     string
	errorStruct *node
	causes      []reflect.StructField
}

// finish builds a root, then does what has to wait until recursive types are
// complete.
func (b *builder) finish(build func(*builder, reflect.Type) (*node, error), t reflect.Type) (*node, error) {
	b.byType = map[reflect.Type]*node{}
	root, err := build(b, t)
	if err != nil {
		return nil, err
	}
	for _, n := range b.all {
		n.measure()
	}
	return root, nil
}

func (b *builder) add(k kind, t reflect.Type) *node {
	n := &node{kind: k, typ: t, size: t.Size()}
	b.all = append(b.all, n)
	return n
}

func (b *builder) node(t reflect.Type) (*node, error) {
	if n, ok := b.byType[t]; ok {
		return n, nil
	}
	n := b.add(kindOf(t), t)
	b.byType[t] = n
	return n, b.fill(n)
}

// kindOf returns how a t is carried, or kindSkipped if it cannot be.
func kindOf(t reflect.Type) kind {
	switch {
	case t == timeType:
		return kindTime
	case isRef(t):
		return kindRef
	case isShared(t):
		return kindShared
	case binaryPair.ownedBy(t) || textPair.ownedBy(t):
		return kindMarshaler
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		return kindTime
	}
	switch t.Kind() {
	case reflect.Bool:
		return kindBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return kindInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return kindUint
	case reflect.Float32, reflect.Float64:
		return kindFloat
	case reflect.Complex64, reflect.Complex128:
		return kindComplex
	case reflect.String:
		return kindString
	case reflect.Array:
		if isByte(t.Elem()) {
			return kindByteArray
		}
		return kindArray
	case reflect.Slice:
		if isByte(t.Elem()) {
			return kindBytes
		}
		return kindSlice
	case reflect.Map:
		return kindMap
	case reflect.Pointer:
		return kindPointer
	case reflect.Struct:
		return kindStruct
	default:
		return kindSkipped
	}
}

func isByte(t reflect.Type) bool { return t.Kind() == reflect.Uint8 && kindOf(t) == kindUint }

func isShared(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 2 &&
		t.Field(0).Type == reflect.TypeFor[Shared]() && t.Field(1).Name == "Value"
}

func (b *builder) fill(n *node) (err error) {
	t := n.typ
	if t.Kind() == reflect.Array {
		n.length = t.Len()
	}
	switch n.kind {
	case kindArray, kindSlice:
		n.elem, err = b.node(t.Elem())
		return at("[]", err)
	case kindMap:
		if holdsPointer(t.Key()) {
			return fmt.Errorf("the key of %v holds a pointer, whose identity cannot be carried; key the map by a value", t)
		}
		if n.key, err = b.node(t.Key()); err != nil {
			return at("[key]", err)
		}
		n.elem, err = b.node(t.Elem())
		return at("[]", err)
	case kindPointer:
		n.elem, err = b.node(t.Elem())
	case kindShared:
		n.elem, err = b.node(t.Field(1).Type)
		return at(".Value", err)
	case kindStruct:
		n.byName = map[string]int{}
		return b.addFields(n, t, 0, "")
	case kindMarshaler:
		n.binary, n.text = binaryPair.ownedBy(t) || t == bigFloatType, textPair.ownedBy(t)
	case kindRef:
		return n.fillRef()
	case kindSkipped:
		if t.Kind() == reflect.Interface {
			return fmt.Errorf("%v is an interface, which cannot be carried; use a concrete type "+
				"(for a grain, its generated Ref type), or %s", t, skipRemedy)
		}
		return fmt.Errorf("%v cannot be carried; %s", t, skipRemedy)
	default:
	}
	return err
}

// holdsPointer reports whether the carried part of a map key does.
func holdsPointer(t reflect.Type) bool {
	switch kindOf(t) {
	case kindArray:
		return holdsPointer(t.Elem())
	case kindStruct, kindShared:
		for f := range t.Fields() {
			if f.Tag.Get("granary") != "-" && holdsPointer(f.Type) {
				return true
			}
		}
	default:
	}
	return t.Kind() == reflect.Pointer
}

// addFields adds to n the fields of t, which is n's type or a struct embedded
// in it at base.
func (b *builder) addFields(n *node, t reflect.Type, base uintptr, prefix string) error {
	for f := range t.Fields() {
		f.Offset += base
		tag := f.Tag.Get("granary")
		var err error
		if path := prefix + "." + f.Name; f.Anonymous && tag == "" && kindOf(f.Type) == kindStruct {
			err = b.addFields(n, f.Type, f.Offset, path)
		} else {
			err = at(path, b.addField(n, f, tag, path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addField(n *node, f reflect.StructField, tag, path string) error {
	name, option, _ := strings.Cut(tag, ",")
	isCause := n == b.errorStruct && (f.Type == reflect.TypeFor[error]() || f.Type == reflect.TypeFor[[]error]())
	switch {
	case f.Name == "_" && (tag == "" || tag == "-"):
		return nil
	case f.Name == "_" && name != "" && option == "drop":
		return n.claim(name, dropped)
	case f.Name == "_" || option != "":
		return fmt.Errorf("the tag %q is not valid here; write `granary:\"name\"` or `granary:\"-\"` on a field, "+
			"or _ struct{} `granary:\"name,drop\"` for one that was removed", tag)
	case tag == "-" || n == b.errorStruct && !b.canCarry(f):
		if isCause && tag != "-" {
			b.causes = append(b.causes, f)
		}
		if size := f.Type.Size(); size > 0 {
			n.skipped = append(n.skipped, field{node: &node{kind: kindSkipped, typ: f.Type, size: size}, offset: f.Offset})
		}
		return nil
	case b.hidden(f):
		return errors.New("an unexported field cannot be carried; export it, " +
			"tag it `granary:\"-\"` to leave it out, or give its struct MarshalBinary and UnmarshalBinary")
	case name == "":
		name = f.Name
	}
	if err := n.claim(name, len(n.fields)); err != nil {
		return err
	}
	child, err := b.node(f.Type)
	n.fields = append(n.fields, field{child, f.Offset, string(msgp.AppendString(nil, name)), path})
	return err
}

func (b *builder) hidden(f reflect.StructField) bool {
	return !f.IsExported() && !f.Anonymous && f.PkgPath != b.trusted
}

// canCarry tries f on another builder, since a failure leaves nodes half built.
func (b *builder) canCarry(f reflect.StructField) bool {
	trial := builder{trusted: b.trusted}
	_, err := trial.finish((*builder).node, f.Type)
	return err == nil && !b.hidden(f)
}

func (n *node) claim(name string, index int) error {
	if _, taken := n.byName[name]; taken {
		return fmt.Errorf("two fields are named %q; rename one with the tag `granary:\"name\"`", name)
	}
	n.byName[name] = index
	return nil
}

func (b *builder) tuple(t reflect.Type) (*node, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct of parameters or results", t)
	}
	n := b.add(kindTuple, t)
	for f := range t.Fields() {
		path := "." + f.Name
		if name := f.Tag.Get("granary"); name != "" {
			path = "." + name
		}
		child, err := b.node(f.Type)
		if err != nil {
			return nil, at(path, err)
		}
		n.fields = append(n.fields, field{node: child, offset: f.Offset, path: path})
	}
	return n, nil
}

// errorType keeps its nodes out of byType: where the type holds another of
// itself, nobody would carry that one's causes.
func (b *builder) errorType(t reflect.Type) (_ *node, err error) {
	n := b.add(kindOf(t), t)
	if n.kind == kindPointer {
		n.elem, err = b.errorType(t.Elem())
		return n, err
	}
	b.trusted, b.errorStruct = t.PkgPath(), n
	return n, b.fill(n)
}
