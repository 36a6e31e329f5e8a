package fault

import (
	"slices"
	"strings"
)

// Names returns the registered names of the sentinels and types that err matches.
func Names(err error) (names []string) {
	found := registered.Load().survey(err, 0)
	for _, s := range found.matches {
		names = append(names, s.name)
	}
	for _, v := range found.values {
		if name := strings.TrimPrefix(v.name, "*"); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
