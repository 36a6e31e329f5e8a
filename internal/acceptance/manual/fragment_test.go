package manual

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"path"
	"slices"
	"strings"
)

const module = "github.com/granary/granary"

// importable lists the packages that a fragment may use without importing them.
var importable = []string{
	"context", "errors", "fmt", "log", "log/slog", "net/http", "os", "strings", "testing", "time",
	"github.com/google/uuid", "go.opentelemetry.io/otel",
	module, module + "/admin", module + "/collections", module + "/directory", module + "/gateway",
	module + "/granarytest", module + "/placement", module + "/store", module + "/store/memory",
	module + "/store/postgres", module + "/store/redis", module + "/store/sqlite",
	module + "/store/storetest", module + "/store/storeurl",
}

// complete makes a Go file of a fragment that starts at a line of source. The
// compiler reports mistakes at their places in source.
func complete(fragment, source string, line int) (string, error) {
	var declarations, statements strings.Builder
	for _, piece := range split(fragment) {
		to := &statements
		if piece.declares {
			to = &declarations
		}
		fmt.Fprintf(to, "\n//line %s:%d\n\n%s\n", source, line-1, piece.text)
		line += strings.Count(piece.text, "\n")
	}
	body := declarations.String() + "\nfunc _() error {\n" + statements.String()
	const head, tail = "package page\n", "return nil\n}\n"
	file, err := parser.ParseFile(token.NewFileSet(), source, head+body+tail, parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	return head + imports(file) + body + uses(file.Decls[len(file.Decls)-1].(*ast.FuncDecl)) + tail, nil
}

// A piece is a declaration or a statement in whole lines, with the comments above it.
type piece struct {
	text     string
	declares bool
}

func split(fragment string) []piece {
	var s scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, len(fragment))
	s.Init(file, []byte(fragment), nil, 0)
	var pieces []piece
	start, depth, first := 0, 0, token.ILLEGAL
	for {
		pos, tok, literal := s.Scan()
		if first == token.ILLEGAL {
			first = tok
		}
		switch {
		case tok == token.EOF: // whatever is left is a comment, or for the parser to refuse
			return append(pieces, piece{text: fragment[start:]})
		case tok == token.LPAREN || tok == token.LBRACE || tok == token.LBRACK:
			depth++
		case tok == token.RPAREN || tok == token.RBRACE || tok == token.RBRACK:
			depth--
		case tok == token.SEMICOLON && literal == "\n" && depth == 0:
			end := min(file.Offset(pos)+1, len(fragment))
			declares := slices.Contains([]token.Token{token.IMPORT, token.CONST, token.TYPE, token.VAR, token.FUNC}, first)
			pieces = append(pieces, piece{fragment[start:end], declares})
			start, first = end, token.ILLEGAL
		}
	}
}

// imports declares the importable packages that file names and does not import.
func imports(file *ast.File) string {
	named := map[string]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok {
				named[name.Name] = true
			}
		}
		return true
	})
	for _, spec := range file.Imports {
		delete(named, path.Base(strings.Trim(spec.Path.Value, `"`)))
	}
	var text strings.Builder
	for _, pkg := range importable {
		if named[path.Base(pkg)] {
			fmt.Fprintf(&text, "import %q\n", pkg)
		}
	}
	return text.String()
}

// uses mentions each variable that fn's own statements define, since a page may
// show a result and leave it at that.
func uses(fn *ast.FuncDecl) string {
	var text strings.Builder
	for _, statement := range fn.Body.List {
		if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
			for _, left := range assign.Lhs {
				if name, ok := left.(*ast.Ident); ok && name.Name != "_" {
					fmt.Fprintf(&text, "_ = %s\n", name.Name)
				}
			}
		}
	}
	return text.String()
}
