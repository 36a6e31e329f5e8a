package codec

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An Outline describes a type by what matters to its encoding, so that one build
// can tell how another's type differs from its own. Outlines are stored.
type Outline struct {
	// Kind is a word or two that no permitted change of the type alters.
	Kind string
	// Name is a struct's Go name, without package or type arguments.
	Name string
	// Parts are the fields of a struct, or of one that a pointer leads to, with those
	// of the structs that it holds directly in place of these. Any other type, and
	// that pointer, is a part without a path.
	Parts []Part
}

// A Part is a place in a value.
type Part struct {
	// Path is the quoted names that lead there, joined by dots.
	Path string
	// Form is the same for two types only if they encode equal values alike, apart
	// from the order of fields. It is empty for a field that was dropped.
	Form string
}

// Outline describes T.
func (p *Plan[T]) Outline() (o Outline) {
	n := p.root
	if n.kind == kindPointer {
		n, o.Parts = n.elem, []Part{{Form: "*"}}
	}
	o.Parts = n.appendParts(o.Parts, "")
	// A pointer type may lead to itself.
	for seen := map[*node]bool{}; !seen[n] && (n.kind == kindPointer || n.kind == kindShared); n = n.elem {
		seen[n] = true
	}
	if o.Kind = kindWords[n.kind]; n.kind == kindRef {
		o.Kind = n.grainType + " " + o.Kind
	} else if n.kind == kindStruct {
		o.Name, _, _ = strings.Cut(n.typ.Name(), "[")
	}
	return o
}

var kindWords = [...]string{
	kindBool: "boolean", kindInt: "number", kindUint: "number", kindFloat: "number", kindComplex: "complex",
	kindString: "string", kindBytes: "string", kindByteArray: "string", kindArray: "list", kindSlice: "list",
	kindMap: "map", kindPointer: "pointer", kindStruct: "struct", kindTime: "time", kindMarshaler: "marshaled", kindRef: "reference",
}

func (n *node) appendParts(parts []Part, path string) []Part {
	if n.kind == kindShared {
		return n.elem.appendParts(parts, path)
	}
	if n.kind != kindStruct {
		sum := sha256.New()
		n.writeForm(sum, map[*node]int{})
		return append(parts, Part{path, fmt.Sprintf("%x", sum.Sum(nil)[:4])})
	}
	if path != "" {
		path += "."
	}
	for _, name := range slices.Sorted(maps.Keys(n.byName)) {
		if i, place := n.byName[name], path+strconv.Quote(name); i == dropped {
			parts = append(parts, Part{Path: place})
		} else {
			parts = n.fields[i].appendParts(parts, place)
		}
	}
	return parts
}

// writeForm spells out n, with a number for each container that it has met before.
func (n *node) writeForm(w io.Writer, seen map[*node]int) {
	say := func(words ...any) { _, _ = fmt.Fprintln(w, words...) } // a hash takes every write
	if number, met := seen[n]; met {
		say(number)
		return
	}
	switch n.kind {
	case kindShared:
		n.elem.writeForm(w, seen)
		return
	case kindInt, kindUint: // their width is not encoded
		say("integer", n.kind == kindInt)
	case kindFloat, kindComplex:
		say(kindWords[n.kind], n.size)
	default:
		say(kindWords[n.kind], n.kind == kindString, n.length, n.binary, n.grainType, len(n.fields))
	}
	if n.elem != nil || n.kind == kindStruct {
		seen[n] = len(seen)
	}
	for _, name := range slices.Sorted(maps.Keys(n.byName)) {
		if i := n.byName[name]; i != dropped {
			say(strconv.Quote(name))
			n.fields[i].writeForm(w, seen)
		}
	}
	for _, inner := range [...]*node{n.key, n.elem} {
		if inner != nil {
			inner.writeForm(w, seen)
		}
	}
}
