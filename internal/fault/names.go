package fault

import (
	"slices"
	"strings"
)

// standard holds the names that every program has registered.
var standard = map[string]bool{}

// Names returns the names of the user's registered sentinels and types that err matches.
func Names(err error) (names []string) {
	found := registered.Load().survey(err, 0)
	for _, s := range found.matches {
		if !standard[s.name] {
			names = append(names, s.name)
		}
	}
	for _, v := range found.values {
		if name := strings.TrimPrefix(v.name, "*"); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
