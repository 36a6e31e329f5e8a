package generate

import (
	"fmt"
	"go/types"
	"maps"
	"path"
	"slices"
	"strings"
)

// An importSet names the packages that one generated file uses.
type importSet struct {
	out   *output
	names map[string]string // by import path
	taken nameSet
}

// use imports a package and returns its name in the file.
func (s *importSet) use(importPath, name string) string {
	if s.names[importPath] == "" {
		for types.Universe.Lookup(name) != nil {
			name += "pkg"
		}
		s.names[importPath] = s.taken.fresh(name, s.out.scope.declared)
		s.out.scope.imports[s.names[importPath]] = true
	}
	return s.names[importPath]
}

// qualifier is a [types.Qualifier].
func (s *importSet) qualifier(pkg *types.Package) string {
	if pkg.Path() == s.out.pkg.Path() {
		return ""
	}
	return s.use(pkg.Path(), pkg.Name())
}

// String returns the import declaration, with the standard library first.
func (s *importSet) String() string {
	var standard, others strings.Builder
	for _, importPath := range slices.Sorted(maps.Keys(s.names)) {
		group := &standard
		if first, _, _ := strings.Cut(importPath, "/"); strings.Contains(first, ".") {
			group = &others
		}
		if name := s.names[importPath]; name != path.Base(importPath) {
			group.WriteString(name + " ")
		}
		fmt.Fprintf(group, "%q\n", importPath)
	}
	return "import (\n" + standard.String() + "\n" + others.String() + ")\n"
}
