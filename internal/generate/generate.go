// Package generate is granarygen: it turns interfaces marked //granary:grain
// into typed references.
//
// A run reads directives from syntax alone, type-checks the packages that have
// any, describes each grain, and renders the files. It never looks into its own
// earlier output, so the result depends on the user's source only. Nothing is
// written unless the whole run is free of mistakes.
package generate

import (
	"errors"
	"flag"
	"fmt"
	"go/token"
	"io"
	"os"

	"golang.org/x/tools/go/packages"
)

const (
	granaryPath = "github.com/granary/granary"
	codegenPath = granaryPath + "/codegen"
	identPath   = granaryPath + "/internal/ident"
)

// Main runs the command in the current directory and returns its exit status.
func Main(args []string, stderr io.Writer) int {
	flags := flag.NewFlagSet("granarygen", flag.ContinueOnError)
	flags.SetOutput(stderr)
	tags := flags.String("tags", "", "comma-separated `list` of build tags to satisfy")
	check := flags.Bool("check", false, "write nothing, and fail if a generated file is out of date")
	flags.Usage = func() {
		fmt.Fprint(stderr, "usage: go tool granarygen [-check] [-tags list] [packages]\n\n"+
			"Writes granary_gen.go for each package that has an interface marked //granary:grain.\n"+
			"The default package is the one in the current directory.\n\n")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}

	g := &generator{
		files:    map[string]*sourceFile{},
		listed:   map[string]*packages.Package{},
		fset:     token.NewFileSet(),
		warnings: stderr,
		check:    *check,
	}
	if *tags != "" {
		g.buildFlags = []string{"-tags=" + *tags}
	}
	if err := g.run(flags.Args()); err != nil {
		fmt.Fprintln(stderr, "granarygen:", err)
		return 1
	}
	if len(g.mistakes) > 0 {
		g.mistakes.print(stderr)
		return 1
	}
	return 0
}

// A generator holds the state of one run.
type generator struct {
	buildFlags []string
	check      bool
	warnings   io.Writer
	mistakes   mistakes

	files  map[string]*sourceFile       // by path
	listed map[string]*packages.Package // by import path, without types

	fset       *token.FileSet // of the type-checked packages
	typeErrors mistakes
}

func (g *generator) run(patterns []string) error {
	folders, err := g.list(patterns)
	if err != nil {
		return err
	}
	// What follows a syntax error is unknown, and may be a grain.
	for _, f := range folders {
		for _, file := range f.active {
			g.mistakes = append(g.mistakes, file.syntaxErrors...)
		}
	}
	if len(g.mistakes) > 0 {
		return nil
	}
	checked, err := g.typeCheck(folders)
	if err != nil {
		return err
	}

	var outputs []*output
	var stale []string
	for _, f := range folders {
		wanted, err := g.describe(f, checked)
		if err != nil {
			return err
		}
		outputs = append(outputs, wanted...)
		stale = append(stale, g.staleFiles(f, wanted)...)
	}
	if len(g.mistakes) > 0 {
		return nil
	}

	if g.check {
		return checkCurrent(outputs, stale)
	}
	for _, out := range outputs {
		text, err := render(out)
		if err != nil {
			return err
		}
		if err := writeIfChanged(out.path, text); err != nil {
			return err
		}
	}
	for _, path := range stale {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
