package jsonmap

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
)

// A Schema is a JSON Schema, draft 2020-12.
type Schema = map[string]any

// Schemas describes methods, and gathers the named types that they refer to.
type Schemas struct {
	// Prefix comes before a name in a reference.
	Prefix string
	Named  map[string]Schema
	names  map[namedType]string
}

// A type has two schemas, since only what is written has required fields.
type namedType struct {
	typ     reflect.Type
	reading bool
}

// Params returns the schema of p, and whether any parameter is required.
func (s *Schemas) Params(p Params) (_ Schema, required bool) {
	return s.object(p.root, true), p.root.missingField(nil) != nil
}

// Results returns the schema of r, which has some.
func (s *Schemas) Results(r Results) Schema {
	if len(r.root.fields) == 1 {
		return s.of(r.root.fields[0].node, false)
	}
	return s.object(r.root, false)
}

func (s *Schemas) of(n *node, reading bool) Schema {
	switch {
	case n.kind == kindImmutable:
		return s.of(n.elem, reading)
	case n.kind == kindOwnJSON:
		return Schema{"description": "The JSON form of " + n.typ.String() + "."}
	case n.kind >= kindPointer && n.typ.Name() != "":
		return s.refer(n, reading) // only through a name can a type hold itself
	}
	return s.spell(n, reading)
}

var (
	packagePaths = regexp.MustCompile(`[^\[\],]*[./]`)
	notInNames   = regexp.MustCompile(`[^a-zA-Z0-9_]+`)
)

func (s *Schemas) refer(n *node, reading bool) Schema {
	name, ok := s.names[namedType{n.typ, reading}]
	if !ok {
		stem := notInNames.ReplaceAllString(packagePaths.ReplaceAllString(n.typ.Name(), ""), "_")
		if reading {
			stem += "Input"
		}
		name = stem
		for i := 2; s.Named[name] != nil; i++ {
			name = stem + strconv.Itoa(i)
		}
		if s.names == nil {
			s.names = map[namedType]string{}
		}
		s.names[namedType{n.typ, reading}], s.Named[name] = name, Schema{}
		s.Named[name] = s.spell(n, reading)
	}
	return Schema{"$ref": s.Prefix + name}
}

// spell adds null where it can occur. A nil slice or map is written as an empty one.
func (s *Schemas) spell(n *node, reading bool) Schema {
	schema := s.nonNull(n, reading)
	if !n.nullable() || !reading && n.kind != kindPointer && n.kind != kindRef {
		return schema
	}
	if t, ok := schema["type"].(string); ok {
		schema["type"] = []string{t, "null"}
		return schema
	}
	return Schema{"anyOf": []Schema{schema, {"type": "null"}}}
}

func (s *Schemas) nonNull(n *node, reading bool) Schema {
	if n.quoted {
		return Schema{"type": "string", "description": n.wanted()}
	}
	switch n.kind {
	case kindBool:
		return Schema{"type": "boolean"}
	case kindInt, kindUint:
		return integer(n)
	case kindFloat:
		return Schema{"type": "number"}
	case kindString, kindOwnText:
		return Schema{"type": "string"}
	case kindTime:
		return Schema{"type": "string", "format": "date-time"}
	case kindBytes:
		return Schema{"type": "string", "contentEncoding": "base64"}
	case kindPointer:
		return s.of(n.elem, reading)
	case kindList:
		schema := Schema{"type": "array", "items": s.of(n.elem, reading)}
		if n.typ.Kind() == reflect.Array {
			schema["minItems"], schema["maxItems"] = n.typ.Len(), n.typ.Len()
		}
		return schema
	case kindMap:
		return Schema{"type": "object", "additionalProperties": s.of(n.elem, reading)}
	case kindPairs:
		pair := []Schema{s.of(n.key, reading), s.of(n.elem, reading)}
		return Schema{"type": "array", "items": Schema{"type": "array", "prefixItems": pair, "items": Schema{}, "minItems": 2, "maxItems": 2}}
	case kindStruct:
		return s.object(n, reading)
	default:
		return Schema{"type": "string", "description": n.wanted()}
	}
}

func integer(n *node) Schema {
	switch spare := 64 - n.typ.Bits(); {
	case n.kind == kindUint:
		return Schema{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> spare}
	case spare == 0:
		return Schema{"type": "integer", "format": "int64"}
	default:
		return Schema{"type": "integer", "format": "int32", "minimum": int64(math.MinInt64) >> spare, "maximum": int64(math.MaxInt64) >> spare}
	}
}

func (s *Schemas) object(n *node, reading bool) Schema {
	properties := Schema{}
	var required []string
	for _, f := range n.fields {
		if properties[f.name] = s.of(f.node, reading); f.required {
			required = append(required, f.name)
		}
	}
	schema := Schema{"type": "object", "properties": properties}
	if required != nil {
		schema["required"] = required
	}
	if reading { // results may gain fields
		schema["additionalProperties"] = false
	}
	return schema
}
