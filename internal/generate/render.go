package generate

import (
	_ "embed"
	"fmt"
	"go/format"
	"go/types"
	"strings"
	"text/template"
	"time"
)

//go:embed file.tmpl
var fileTemplateText string

var fileTemplate = template.Must(template.New("file").Parse(fileTemplateText))

// The views hold what the template prints, with every identifier chosen.
type (
	fileView struct {
		Granary, Codegen string // import names
		Grains           []grainView
		Errors           []errorView
	}
	grainView struct {
		Name, StoredName, Key string
		Ref, Get, Host, Var   string
		Methods               []methodView
	}
	methodView struct {
		Name, Var, Traits    string
		Doc                  []string
		ContextType          string
		ArgsType, ResultType string
		Params, Results      []valueView
	}
	valueView struct {
		Name     string // as a parameter of the ref's method
		Field    string
		Tag      string
		Type     string
		Variadic string // the element type, if the parameter is variadic
	}
	errorView struct {
		Name, Value, Type string
	}
)

// A renderer builds the views of one file.
type renderer struct {
	scope   *packageScope
	imports *importSet
	codegen string
}

func render(out *output) ([]byte, error) {
	imports := &importSet{out: out, names: map[string]string{}, taken: nameSet{}}
	// Granary's own packages get the first pick of names.
	view := fileView{Granary: imports.use(granaryPath, "granary"), Codegen: imports.use(codegenPath, "codegen")}
	r := renderer{out.scope, imports, view.Codegen}
	for _, gr := range out.grains {
		view.Grains = append(view.Grains, r.grain(gr))
	}
	for _, e := range out.errors {
		view.Errors = append(view.Errors, r.exportedError(e))
	}

	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n%s\n\npackage %s\n\n%s\n", header, out.buildLine, out.pkg.Name(), imports)
	if err := fileTemplate.Execute(&text, view); err != nil {
		return nil, err
	}
	formatted, err := format.Source([]byte(text.String()))
	if err != nil {
		return nil, fmt.Errorf("the code for %s is malformed, which is a bug in granarygen: %w", out.path, err)
	}
	return formatted, nil
}

func (r renderer) typeString(t types.Type) string { return types.TypeString(t, r.imports.qualifier) }

func (r renderer) grain(gr *grain) grainView {
	view := grainView{
		Name: gr.name, StoredName: gr.storedName, Key: r.typeString(gr.key),
		Ref: refName(gr.name), Get: funcName("Get", gr.name), Host: funcName("Host", gr.name),
		Var: r.scope.declare(unexported(gr.name) + "Type"),
	}
	for _, m := range gr.methods {
		view.Methods = append(view.Methods, r.method(gr, m))
	}
	return view
}

func (r renderer) method(gr *grain, m method) methodView {
	stem := unexported(gr.name) + exported(m.Name())
	view := methodView{
		Name: m.Name(), Var: r.scope.declare(stem), Traits: r.traits(m.traits), Doc: docLines(gr, m),
		ContextType: r.imports.use("context", "context") + ".Context",
		ArgsType:    r.codegen + ".None", Params: r.values(m.params(), "arg"),
		ResultType: r.codegen + ".None", Results: r.values(m.results(), "result"),
	}
	if len(view.Params) > 0 {
		view.ArgsType = r.scope.declare(stem + "Args")
	}
	if len(view.Results) == 1 {
		view.Results[0].Field = "Value"
		view.ResultType = fmt.Sprintf("%s.Result[%s]", r.codegen, view.Results[0].Type)
	} else if len(view.Results) > 1 {
		view.ResultType = r.scope.declare(stem + "Results")
	}
	if last := len(view.Params) - 1; m.Signature().Variadic() {
		view.Params[last].Variadic = strings.TrimPrefix(view.Params[last].Type, "[]")
	}

	// Parameters must not hide what the body of the ref's method refers to.
	locals := nameSet{"ctx": true, "r": true, "res": true, "err": true, view.Var: true, view.ArgsType: true, r.codegen: true}
	for i := range view.Params {
		view.Params[i].Name = locals.fresh(view.Params[i].Tag)
	}
	return view
}

// values turns parameters or results into struct fields. The unnamed ones are
// called after their position.
func (r renderer) values(vars []*types.Var, unnamed string) []valueView {
	tags, fields := nameSet{}, nameSet{}
	for _, v := range vars {
		tags[v.Name()] = true
	}
	views := make([]valueView, len(vars))
	for i, v := range vars {
		tag := v.Name()
		if !isNamed(v) {
			tag = tags.fresh(fmt.Sprint(unnamed, i+1))
		}
		views[i] = valueView{Field: fields.fresh(exported(tag)), Tag: tag, Type: r.typeString(v.Type())}
	}
	return views
}

func (r renderer) traits(t traits) string {
	var fields []string
	add := func(set bool, field string) {
		if set {
			fields = append(fields, field+": true")
		}
	}
	add(t.readOnly, "ReadOnly")
	add(t.interleave, "Interleave")
	add(t.oneWay, "OneWay")
	add(t.idempotent, "Idempotent")
	if t.timeout > 0 {
		fields = append(fields, "Timeout: "+r.duration(t.timeout))
	}
	return strings.Join(fields, ", ")
}

// duration spells d in the largest unit that divides it.
func (r renderer) duration(d time.Duration) string {
	units := []time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	names := []string{"Hour", "Minute", "Second", "Millisecond", "Microsecond", "Nanosecond"}
	i := 0
	for d%units[i] != 0 {
		i++
	}
	return fmt.Sprintf("%d * %s.%s", int64(d/units[i]), r.imports.use("time", "time"), names[i])
}

func (r renderer) exportedError(e exportedError) errorView {
	view := errorView{Name: e.Pkg().Path() + "." + e.Name()}
	expr := e.Name()
	if qualifier := r.imports.qualifier(e.Pkg()); qualifier != "" {
		expr = qualifier + "." + expr
	}
	switch _, isTypeName := e.Object.(*types.TypeName); {
	case !isTypeName:
		view.Value = expr
	case e.pointer:
		view.Type = "*" + expr
	default:
		view.Type = expr
	}
	return view
}

// docLines returns the comment of the ref's method: the user's own, made to
// start with the method's name if it does not.
func docLines(gr *grain, m method) []string {
	doc := m.doc
	if !strings.HasPrefix(doc, m.Name()+" ") {
		doc = fmt.Sprintf("%s calls [%s.%[1]s] on the grain.\n\n%[3]s", m.Name(), gr.name, doc)
	}
	return strings.Split(strings.TrimSpace(doc), "\n")
}
