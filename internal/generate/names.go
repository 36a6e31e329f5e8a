package generate

import (
	"go/token"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A nameSet holds the identifiers that are taken in one scope.
type nameSet map[string]bool

// fresh takes and returns want, or want with a number, whichever is first free
// both here and in the other sets.
func (s nameSet) fresh(want string, others ...nameSet) string {
	name := want
	taken := func(set nameSet) bool { return set[name] }
	for n := 2; s[name] || slices.ContainsFunc(others, taken); n++ {
		name = want + strconv.Itoa(n)
	}
	s[name] = true
	return name
}

// A packageScope holds the names that generated code must not declare. It
// covers tests and files behind build tags, so that output suits every build.
type packageScope struct {
	declared nameSet
	imports  nameSet // Go forbids a package-level name that any file gives to an import
}

func newPackageScope(f *folder, packageName string) *packageScope {
	s := &packageScope{declared: nameSet{}, imports: nameSet{}}
	for _, file := range slices.Concat(f.active, f.excluded) {
		if file.packageName() != packageName {
			continue
		}
		for _, name := range file.declared() {
			s.declared[name.Name] = true
		}
		for _, spec := range file.syntax.Imports {
			if spec.Name != nil {
				s.imports[spec.Name.Name] = true
			}
		}
	}
	return s
}

// declare returns a free package-level name.
func (s *packageScope) declare(want string) string {
	return s.declared.fresh(want, s.imports)
}

func refName(grain string) string { return grain + "Ref" }

// funcName returns GetAccount for Get and Account, but getAccount for account.
func funcName(verb, grain string) string {
	if !token.IsExported(grain) {
		verb = strings.ToLower(verb)
	}
	return verb + capitalize(grain)
}

var initialisms = strings.Fields(`acl api ascii cpu css dns eof guid html http https id ids ip json lhs qps ram rhs rpc
	sla smtp sql ssh tcp tls ttl udp ui uid uri url utf8 uuid vm xml xmpp xsrf xss`)

// capitalize turns note into Note, and urlPath into URLPath.
func capitalize(name string) string {
	end := strings.IndexFunc(name, unicode.IsUpper)
	if end < 0 {
		end = len(name)
	}
	switch word := name[:end]; {
	case word == "ids":
		return "IDs" + name[end:]
	case slices.Contains(initialisms, word):
		return strings.ToUpper(word) + name[end:]
	}
	runes := []rune(name)
	runes[0] = unicode.ToUpper(runes[0])
	return string(runes)
}

// exported returns an exported form of name, even if its first letter has no
// upper case.
func exported(name string) string {
	if name = capitalize(name); !token.IsExported(name) {
		return "X" + name
	}
	return name
}

// unexported turns Account into account, and HTTPCache into httpCache.
func unexported(name string) string {
	runes := []rune(name)
	for i, r := range runes {
		startsWord := i > 0 && i+1 < len(runes) && unicode.IsLower(runes[i+1])
		if !unicode.IsUpper(r) || startsWord {
			break
		}
		runes[i] = unicode.ToLower(r)
	}
	return string(runes)
}
