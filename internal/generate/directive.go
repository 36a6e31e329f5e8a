package generate

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/ident"
)

const (
	directivePrefix = "//granary:"
	grainDirective  = directivePrefix + "grain"
)

var verbs = []string{"grain", "readonly", "interleave", "oneway", "idempotent", "timeout"}

// traits are a method's directives.
type traits struct {
	readOnly, interleave, oneWay, idempotent bool
	timeout                                  time.Duration
}

// A directive is a comment of the form //granary:verb args.
type directive struct {
	pos  token.Position
	verb string
	args []string
}

func (d directive) String() string {
	return strings.Join(append([]string{directivePrefix + d.verb}, d.args...), " ")
}

// readDirectives hands each directive to the declaration beneath it. One that
// no declaration takes is a mistake: ignoring it would change how calls run.
func (f *sourceFile) readDirectives() {
	unclaimed := map[*ast.Comment]directive{}
	for _, group := range f.syntax.Comments {
		for _, c := range group.List {
			if d, ok := f.parseDirective(c); ok {
				unclaimed[c] = d
			}
		}
	}
	claim := func(doc *ast.CommentGroup, ofGrain bool) (claimed []directive) {
		if doc == nil {
			return nil
		}
		for _, c := range doc.List {
			d, ok := unclaimed[c]
			if !ok || (d.verb == "grain") != ofGrain {
				continue
			}
			delete(unclaimed, c)
			if slices.ContainsFunc(claimed, func(earlier directive) bool { return earlier.verb == d.verb }) {
				f.mistakes.add(d.pos, "%s%s is given twice; keep one", directivePrefix, d.verb)
				continue
			}
			claimed = append(claimed, d)
		}
		return claimed
	}

	for _, decl := range f.syntax.Decls {
		decl, ok := decl.(*ast.GenDecl)
		if !ok || decl.Tok != token.TYPE {
			continue
		}
		for _, spec := range decl.Specs {
			spec := spec.(*ast.TypeSpec)
			doc := spec.Doc
			if !decl.Lparen.IsValid() {
				doc = decl.Doc
			}
			for _, d := range claim(doc, true) {
				f.grains = append(f.grains, f.parseGrain(spec, d))
			}
		}
		for n := range ast.Preorder(decl) {
			iface, ok := n.(*ast.InterfaceType)
			if !ok {
				continue
			}
			for _, field := range iface.Methods.List {
				for _, name := range field.Names {
					site := methodSite{f.fset.PositionFor(name.Pos(), false).Line, name.Name}
					f.methods[site] = methodDecl{field.Doc.Text(), f.parseTraits(claim(field.Doc, false))}
				}
			}
		}
	}

	for _, d := range unclaimed {
		if d.verb == "grain" {
			f.mistakes.add(d.pos, "%s is misplaced; write it directly above one top-level interface:\n\t%s\n\ttype Name interface { ... }", grainDirective, d)
		} else {
			f.mistakes.add(d.pos, "%s%s is misplaced; write it directly above a method, inside its interface:\n\t%s\n\tMethod(ctx context.Context) error", directivePrefix, d.verb, d)
		}
	}
}

// directiveLike matches directives and their likely misspellings, but little
// prose: whatever follows the verb must look like its arguments.
var directiveLike = regexp.MustCompile(`^(?://|/\*)\s*(\pL+)\s*:\s*([\pL_-]+)((?:\s+(?:\S+=\S+|\d\S*))*)\s*(?:\*/)?$`)

// parseDirective reports whether c is a directive. A misspelt one is recorded
// as a mistake and then read as it was meant, to uncover further mistakes.
func (f *sourceFile) parseDirective(c *ast.Comment) (directive, bool) {
	d := directive{pos: f.position(c)}
	if rest, ok := strings.CutPrefix(c.Text, directivePrefix); ok {
		rest, _, _ = strings.Cut(rest, "//") // a remark may follow
		var written string
		if words := strings.Fields(rest); len(words) > 0 {
			written, d.args = words[0], words[1:]
		}
		written, value, joined := strings.Cut(written, "=")
		if joined {
			d.args = slices.Insert(d.args, 0, value)
		}
		if d.verb = closest(written, verbs...); d.verb == "" {
			f.mistakes.add(d.pos, "unknown directive %s; the directives are %s", ident.Printable(directivePrefix+written), strings.Join(verbs, ", "))
			return d, false
		}
		if !joined && strings.HasPrefix(rest, d.verb) && written == d.verb {
			return d, true
		}
	} else {
		m := directiveLike.FindStringSubmatch(c.Text)
		if m == nil || closest(m[1], "granary") == "" {
			return d, false
		}
		if d.verb, d.args = closest(m[2], verbs...), strings.Fields(m[3]); d.verb == "" {
			return d, false
		}
	}
	f.mistakes.add(d.pos, "misspelt directive %q; write\n\t%s", c.Text, d)
	return d, true
}

func (f *sourceFile) parseGrain(spec *ast.TypeSpec, d directive) grainDecl {
	decl := grainDecl{spec: spec, directive: d.pos, key: "string", storedName: spec.Name.Name}
	unset := map[string]*string{"key": &decl.key, "name": &decl.storedName}
	for _, arg := range d.args {
		option, value, _ := strings.Cut(arg, "=")
		target := unset[option]
		if target == nil || value == "" {
			f.mistakes.add(d.pos, "unexpected %q; the options are key and name, each at most once and without spaces:\n\t%s key=int64 name=%s", arg, grainDirective, spec.Name.Name)
			break
		}
		*target = value
		delete(unset, option)
	}
	if err := ident.CheckName(decl.storedName); err != nil {
		f.mistakes.add(d.pos, "%s cannot be stored under its name: %v; write another:\n\t%s name=Name", spec.Name.Name, err, grainDirective)
	}
	return decl
}

func (f *sourceFile) parseTraits(directives []directive) traits {
	var t traits
	flags := map[string]*bool{"readonly": &t.readOnly, "interleave": &t.interleave, "oneway": &t.oneWay, "idempotent": &t.idempotent}
	for _, d := range directives {
		if d.verb == "timeout" {
			arg := strings.Join(d.args, " ")
			if t.timeout, _ = time.ParseDuration(arg); t.timeout <= 0 {
				f.mistakes.add(d.pos, "timeout %q is not a positive duration in ns, us, ms, s, m or h; write, for example,\n\t%stimeout 1m30s", arg, directivePrefix)
			}
			continue
		}
		*flags[d.verb] = true
		if len(d.args) > 0 {
			f.mistakes.add(d.pos, "%s takes no arguments, and each directive has its own line; write\n\t%s%[1]s", d.verb, directivePrefix)
		}
	}
	if t.readOnly && t.oneWay {
		f.mistakes.add(directives[0].pos, "readonly conflicts with oneway: a call that changes nothing and returns nothing has no effect; keep one")
	}
	return t
}

// closest returns the candidate that word is, or is a slip for, or "".
func closest(word string, candidates ...string) string {
	const slips = 2
	for _, c := range candidates {
		if withinEdits(strings.ToLower(word), c, slips) {
			return c
		}
	}
	return ""
}

// withinEdits reports whether n insertions, deletions and substitutions can
// turn a into b.
func withinEdits(a, b string, n int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= n
	}
	return n > 0 && (withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1) || withinEdits(a[1:], b[1:], n-1))
}
