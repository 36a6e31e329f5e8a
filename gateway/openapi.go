package gateway

import (
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/jsoncall"
	"github.com/granary/granary/internal/jsonmap"
)

type object = map[string]any

// failureSchema has a dot, which no name of a user's type has.
const failureSchema = "gateway.Error"

// describe returns the OpenAPI document, which is the same for the same Config.
func (h *handler) describe() ([]byte, error) {
	schemas := &jsonmap.Schemas{Prefix: "#/components/schemas/", Named: map[string]jsonmap.Schema{failureSchema: describeFailure()}}
	paths, responses := object{}, object{}
	for _, typeName := range slices.Sorted(maps.Keys(h.types)) {
		g := h.types[typeName]
		for _, name := range slices.Sorted(maps.Keys(g.methods)) {
			paths["/"+url.PathEscape(g.name)+"/{key}/"+url.PathEscape(name)] = object{"post": g.describe(g.methods[name], schemas)}
		}
	}
	for _, f := range kinds {
		response := object{"description": f.Message, "content": content(object{"$ref": schemas.Prefix + failureSchema})}
		if f.retriable() {
			response["headers"] = object{"Retry-After": object{"required": true, "schema": object{"type": "integer"}}}
		}
		responses[f.Code] = response
	}
	return json.Marshal(object{
		"openapi": "3.1.0",
		"info":    object{"title": h.Title, "version": h.Version},
		"servers": []object{{"url": "."}}, // beside the document, under whatever prefix
		"paths":   paths,
		// What an Authorizer asks for is not known, so a token is offered but optional.
		"security": []object{{}, {"bearer": []string{}}},
		"components": object{
			"schemas": schemas.Named, "responses": responses,
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
		},
	}, json.Deterministic(true), jsontext.WithIndent("  "))
}

func (g *grainType) describe(m *jsoncall.Method, schemas *jsonmap.Schemas) object {
	responses := object{}
	for _, f := range kinds {
		responses[strconv.Itoa(f.status)] = object{"$ref": "#/components/responses/" + f.Code}
	}
	switch {
	case m.OneWay:
		responses["202"] = object{"description": "the call was sent, and nobody hears how it ends"}
	case m.Results.None():
		responses["204"] = object{"description": "the method succeeded"}
	default:
		responses["200"] = object{"description": "the method's results", "content": content(schemas.Results(m.Results))}
	}
	params, required := schemas.Params(m.Params)
	operation := object{
		"operationId": g.name + "." + m.Name,
		"tags":        []string{g.name},
		"parameters":  []object{describeKey(g.key)},
		"requestBody": object{"required": required, "content": content(params)},
		"responses":   responses,
	}
	if m.ReadOnly || m.Idempotent {
		operation["description"] = "Safe to repeat, whatever the outcome."
	}
	return operation
}

func content(schema object) object { return object{"application/json": object{"schema": schema}} }

func describeKey(kind ident.KeyKind) object {
	schema, about := object{"type": "string"}, ""
	switch kind {
	case ident.StringKey:
		about = `Exact bytes. For "", "." and "..", leave this part out of the path and add the query ?key=KEY.`
	case ident.Int64Key:
		schema, about = object{"type": "integer", "format": "int64"}, "A number in plain decimal."
	case ident.UUIDKey:
		schema["format"], about = "uuid", "A UUID in lower case."
	case ident.Int64CompoundKey:
		about = "A number in plain decimal, a plus sign, and any string."
	case ident.UUIDCompoundKey:
		about = "A UUID in lower case, a plus sign, and any string."
	}
	return object{"name": "key", "in": "path", "required": true, "description": about, "schema": schema}
}

func describeFailure() object {
	var codes []string
	for _, f := range kinds {
		codes = append(codes, f.Code)
	}
	return object{
		"type": "object", "required": []string{"outcome", "code", "message"},
		"properties": object{
			"outcome": object{"type": "string", "enum": []string{notRun, unknown, failed}},
			"code":    object{"type": "string", "enum": codes},
			"message": object{"type": "string"},
			"field":   object{"type": "string", "description": "A JSON pointer to the part at fault."},
			"is":      object{"type": "array", "items": object{"type": "string"}, "description": "The Go errors that the method's error matches."},
		},
	}
}
